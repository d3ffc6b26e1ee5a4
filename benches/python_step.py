"""Times a compiled value-and-gradient step of `small_mlp` as Python calls it: bprop, bprop with a Python bprop, JAX.

It needs a release build of the wheel, and JAX. The systems take turns; a figure is the lowest of the rounds' medians.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
from peers import jax_jit
from workloads import Workload, small_mlp

import bprop
from bprop import Tensor, ops

ROUNDS, STEPS = 15, 1000
Step = Callable[[], list[Any]]


def tanh_bprop(x: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
    return (dout * (1 - out * out),)


def bprop_jit(workload: Workload, convert: Callable[[Any], Any]) -> Step:
    operations = SimpleNamespace(tanh=ops.Tanh, dense=ops.Dense, mean=ops.ReduceMean)

    @bprop.jit
    def run(params: list[Tensor], data: dict[str, Tensor]) -> list[Tensor]:
        def loss(params: list[Tensor]) -> Any:
            return workload.loss(operations, dict(zip(workload.params, params, strict=True)) | data)

        value, gradients = bprop.value_and_grad(loss)(params)
        return [value, *gradients]

    params = [convert(array) for array in workload.params.values()]
    data = {name: convert(array) for name, array in workload.data.items()}
    return lambda: run(params, data)


def median_microseconds(step: Step) -> float:
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main() -> None:
    workload = small_mlp(np.random.default_rng(0))
    # An override and a registered bprop compile to the same program, and an override can be left again.
    systems: dict[str, tuple[Step, AbstractContextManager[None]]] = {
        "jax.jit": (jax_jit(workload), nullcontext()),
        "bprop.jit": (bprop_jit(workload, Tensor), nullcontext()),
        "bprop.jit, Python bprop for Tanh": (bprop_jit(workload, Tensor), bprop.override("Tanh", tanh_bprop)),
        "bprop.jit, NumPy arguments": (bprop_jit(workload, np.asarray), nullcontext()),
    }
    expected, best = systems["jax.jit"][0](), dict.fromkeys(systems, float("inf"))
    for _ in range(ROUNDS):
        for name, (step, scope) in systems.items():
            with scope:
                for found, reference in zip(step(), expected, strict=True):
                    np.testing.assert_allclose(np.asarray(found), np.asarray(reference), rtol=1e-3, atol=1e-5)
                best[name] = min(best[name], median_microseconds(step))
    for name, microseconds in best.items():
        print(f"{name:34}{microseconds:7.1f} µs{microseconds / best['bprop.jit']:7.2f}x")


if __name__ == "__main__":
    main()
