"""Times complex numbers beside PyTorch, and `bf16` beside `f32`, forward and backward: dtypes.py BPROP [NAME...]

The systems take turns, and a figure is the lowest of the rounds' medians. It fails where a ratio is over its bar.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from export import export
from safetensors.torch import load_file, save_file

ROUNDS = 5
MODES = ("eager", "graph")
Files = tuple[Path, Path]


@dataclass
class Program:
    """Each node is its output, its primitive, its inputs and its attributes. The last gives what `peer` does."""

    shapes: dict[str, tuple[int, ...]]
    nodes: list[tuple[str, str, str, dict[str, Any]]]
    peer: Callable[..., torch.Tensor]
    bar: float


def chain(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    z = x * a + b
    return (z.exp() * z.conj() + z * z).abs().mean()


CHAIN = "xa Mul x a, z Add xa b, e Exp z, c Conj z, p Mul e c, q Mul z z, s Add p q, m Abs s, y ReduceMean m"
PROGRAMS = {
    "fft2": Program({"x": (8, 512, 512)}, [("y", "FFTN", "x", {"dim": [1, 2]})], torch.fft.fft2, 1.2),
    "product": Program({"x": (512, 512), "w": (512, 512)}, [("y", "MatMul", "x w", {})], torch.matmul, 1.2),
    "chain": Program(
        {"x": (1024, 1024), "a": (1024,), "b": (1024,)},
        [(out, op, " ".join(args), {}) for out, op, *args in map(str.split, CHAIN.split(","))],
        chain,
        0.5,
    ),
}


def measure(bprop: str, files: Files, mode: str) -> tuple[float, float]:
    """Milliseconds a step, and peak resident MiB."""
    job = [bprop, "bench", str(files[0]), "--inputs", str(files[1]), "--mode", mode, "--json"]
    done = subprocess.run(["time", "-f", "%M", *job], capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["median_ms"], int(done.stderr.split()[-1]) / 1024


def median_ms(step: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 7 or sum(times) < 1000:
        start = time.perf_counter()
        step()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def beside_pytorch(bprop: str, name: str, folder: Path) -> bool:
    program, files = PROGRAMS[name], (folder / "case.json", folder / "inputs.safetensors")
    inputs = {key: torch.randn(shape, dtype=torch.complex64) / 2 for key, shape in program.shapes.items()}
    save_file(inputs, files[1])
    leaves = [x.requires_grad_() for x in inputs.values()]
    y = program.peer(*leaves).detach()
    parts = torch.randint(1, 4, (y.numel(), 2) if y.is_complex() else (1,))
    dout = (torch.view_as_complex(parts.float()) if y.is_complex() else parts.float()).reshape(y.shape)
    case = {
        "inputs": {key: {"dtype": "c64", "shape": shape} for key, shape in program.shapes.items()},
        "nodes": [
            {"op": op, "args": xs.split(), "attrs": attrs, "outs": [out]} for out, op, xs, attrs in program.nodes
        ],
        "outputs": ["y"],
        "wrt": list(inputs),
        "douts": [{"dtype": "c64" if y.is_complex() else "f32", "shape": y.shape, "data": parts.tolist()}],
    }
    files[0].write_text(json.dumps(case))

    def step() -> tuple[torch.Tensor, ...]:
        return tuple(torch.autograd.grad(program.peer(*leaves), leaves, dout))

    results = folder / "results.safetensors"
    subprocess.run([bprop, "grad", files[0], "--inputs", files[1], "--mode", "graph", "--out", results], check=True)
    for key, expected in zip(["outputs.0", *(f"grads.{key}" for key in inputs)], [y, *step()], strict=True):
        error = (load_file(results)[key] - expected).norm() / expected.norm()
        if not error < 1e-4:
            raise SystemExit(f"{name}: {key} differs from PyTorch by {error:.1e}")
    rounds = [(median_ms(step), *(measure(bprop, files, mode)[0] for mode in MODES)) for _ in range(ROUNDS)]
    peer, eager, graph = map(min, zip(*rounds, strict=True))
    print(f"{name}: PyTorch {peer:.3g} ms, eager {eager:.3g} ms, graph {graph:.3g} ms, {graph / peer:.2f}x")
    return bool(graph <= program.bar * peer)


def narrowed(files: Files) -> Files:
    case, tensors = json.loads(files[0].read_text()), load_file(files[1])
    for meta in case["inputs"].values():
        meta["dtype"] = meta["dtype"].replace("f32", "bf16")
    program, inputs = (file.with_stem("narrow") for file in files)
    program.write_text(json.dumps(case))
    save_file({key: x.bfloat16() if x.is_floating_point() else x for key, x in tensors.items()}, inputs)
    return program, inputs


def beside_f32(bprop: str, name: str, folder: Path) -> bool:
    wide, passes = export(name, folder), True
    narrow = narrowed(wide)
    for mode in MODES:
        base = measure(bprop, export("small_mlp", folder), mode)[1]
        rounds = [(*measure(bprop, wide, mode), *measure(bprop, narrow, mode)) for _ in range(ROUNDS)]
        ms, mebibytes, narrow_ms, narrow_mebibytes = map(min, zip(*rounds, strict=True))
        slowness, memory = narrow_ms / ms, (narrow_mebibytes - base) / (mebibytes - base)
        print(f"{name}, {mode}: f32 {ms:.3g} ms, bf16 {narrow_ms:.3g} ms, {slowness:.2f}x; memory {memory:.2f}x")
        passes &= slowness <= 1.15 if name == "mlp" else slowness <= 1 and memory <= 0.65
    return passes


def main(bprop: str, *names: str) -> None:
    torch.manual_seed(0)
    missed = []
    for name in names or (*PROGRAMS, "mlp", "elementwise"):
        with tempfile.TemporaryDirectory() as folder:
            if not (beside_pytorch if name in PROGRAMS else beside_f32)(bprop, name, Path(folder)):
                missed.append(name)
    if missed:
        raise SystemExit(f"over the bar: {', '.join(missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
