"""Times single operations on tiny tensors as Python calls them, beside PyTorch's, and `import bprop`."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import bprop
import bprop.numpy

ROUNDS, CALLS = 5, 2000
OPERATIONS = ["a * b", "a + 1.0", "-a", "xp.sin(a)", "xp.maximum(a, b)", "a.sum()", "a @ b", "a[1]", "a.reshape(-1)"]
DATA = np.linspace(0.1, 1, 16, dtype=np.float32).reshape(4, 4)


def operation(text: str, namespace: Any) -> Callable[[Any, Any], Any]:
    function: Callable[[Any, Any], Any] = eval(f"lambda a, b: {text}", {"xp": namespace})
    return function


def repeated(f: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The sum of many calls, so that the time of a gradient is that of its operations."""

    def total(a: Any, b: Any) -> Any:
        result = f(a, b)
        for _ in range(99):
            result = result + f(a, b)
        return result.sum()

    return total


def steps(text: str) -> list[tuple[Callable[[], Any], int]]:
    """Ours and PyTorch's, without and then with a gradient, each with the number of operations in it."""
    ours, theirs = operation(text, bprop.numpy), operation(text, torch)
    a, b, x, y = bprop.Tensor(DATA), bprop.Tensor(DATA.T), torch.tensor(DATA), torch.tensor(DATA.T)
    slope, total, leaf = bprop.grad(repeated(ours)), repeated(theirs), torch.tensor(DATA, requires_grad=True)
    np.testing.assert_allclose(slope(a, b).numpy(), torch.autograd.grad(total(leaf, y), leaf)[0], rtol=1e-4)
    return [
        (lambda: ours(a, b), 1),
        (lambda: theirs(x, y), 1),
        (lambda: slope(a, b), 200),
        (lambda: torch.autograd.grad(total(leaf, y), leaf), 200),
    ]


def import_milliseconds() -> float:
    code = "import numpy, time; start = time.perf_counter(); import bprop; print(time.perf_counter() - start)"
    return 1e3 * statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(ROUNDS))


def main() -> int:
    print("| µs for each operation | bprop | PyTorch | bprop, with a gradient | PyTorch, with a gradient |")
    print("| --- | --- | --- | --- | --- |")
    is_behind = False
    for text in OPERATIONS:
        four = steps(text)
        rounds = [[timeit.timeit(f, number=CALLS // count) / CALLS * 1e6 for f, count in four] for _ in range(ROUNDS)]
        times = [min(column) for column in zip(*rounds, strict=True)]
        is_behind |= times[0] > times[1] or times[2] > times[3]
        print(f"| `{text}` |", " | ".join(f"{time:.2f}" for time in times), "|")
    print(f"import bprop: {(importing := import_milliseconds()):.0f} ms beyond NumPy's")
    return int(is_behind or importing > 50)


if __name__ == "__main__":
    sys.exit(main())
