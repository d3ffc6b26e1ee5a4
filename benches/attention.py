"""Times the attention example beside PyTorch's fused attention, and shows how its memory grows."""

import json
import statistics
import subprocess
import sys
import time

ROUNDS = 5


def ours(tokens: int) -> dict[str, float]:
    command = ["cargo", "bench", "--quiet", "--locked", "--bench", "attention", "--", str(tokens)]
    figures: dict[str, float] = json.loads(subprocess.check_output(command))
    return figures


def pytorch() -> float:
    import torch

    q, k, v, dout = (torch.randn(8, 8, 512, 64, requires_grad=True) for _ in range(4))
    times = []
    for _ in range(8):
        start = time.perf_counter()
        torch.autograd.grad(torch.nn.functional.scaled_dot_product_attention(q, k, v), (q, k, v), dout)
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[1:])


def main() -> None:
    # Each takes its turn in a process of its own, and the lowest median counts.
    peer = [sys.executable, __file__, "pytorch"]
    rounds = [(ours(512)["median_ms"], float(subprocess.check_output(peer))) for _ in range(ROUNDS)]
    own, other = (min(column) for column in zip(*rounds, strict=True))
    print(f"bprop {own:.0f} ms, PyTorch {other:.0f} ms: {own / other:.2f} of its time")
    for tokens in (512, 1024, 2048):
        print(f"{tokens} tokens: {ours(tokens)['peak_mib']:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(pytorch())
    else:
        main()
