"""Times the op of `examples/extension` inside PyTorch and JAX: what a call costs, and a step on a million elements.

It needs `pip install ./examples/extension`. The systems take turns; a figure is the lowest of the rounds' medians.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import isru
import jax
import torch

ROUNDS = 15
Step = Callable[[], Any]


class Empty(torch.autograd.Function):
    """The least that a function of two tensors can do: no arithmetic, and nothing saved."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
        return x

    @staticmethod
    def backward(ctx: Any, dout: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return dout, dout


def isru_formula(x: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
    return x / torch.sqrt(1 + alpha * x * x)


def with_sine(sin: Any) -> Any:
    """A formula whose time goes to one function, which fusing does not make quicker."""
    return lambda x, alpha: sin(alpha * x)


def median_microseconds(step: Step, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def compare(title: str, steps: dict[str, Step], repeats: int) -> None:
    rounds = [[median_microseconds(step, repeats) for step in steps.values()] for _ in range(ROUNDS)]
    best = [min(column) for column in zip(*rounds, strict=True)]
    print(title)
    for name, microseconds in zip(steps, best, strict=True):
        print(f"  {name:28}{microseconds:9.1f} µs{microseconds / best[0]:7.2f}x")


def tiny_calls(wrapped: Any) -> None:
    inputs, dout = [torch.ones(4, requires_grad=True) for _ in range(2)], torch.ones(4)
    functions = {"empty autograd.Function": Empty.apply, "wrapped": wrapped}

    def forward(f: Any) -> Step:
        return lambda: f(*inputs)

    def both(f: Any) -> Step:
        return lambda: torch.autograd.grad(f(*inputs), inputs, dout)

    compare("4 elements, forward", {name: forward(f) for name, f in functions.items()}, 2000)
    compare("4 elements, forward and backward", {name: both(f) for name, f in functions.items()}, 2000)


def large_steps(op: str, wrapped: Any, formula: Any) -> None:
    x, alpha = torch.randn(1024, 1024, requires_grad=True), (torch.rand(1024) + 0.5).requires_grad_()
    dout = torch.randn(1024, 1024)
    functions = {"wrapped": wrapped, "eager PyTorch": formula, "torch.compile": torch.compile(formula)}

    def alone(f: Any) -> Step:
        return lambda: torch.autograd.grad(f(x, alpha), (x, alpha), dout)

    def among_others(f: Any) -> Step:
        # PyTorch's own threads are at work just before and just after each pass.
        return lambda: torch.autograd.grad((f(x * 0.5, alpha) * dout).sum(), (x, alpha))

    for title, step in [("the op alone", alone), ("between ops of PyTorch's", among_others)]:
        steps = {name: step(f) for name, f in functions.items()}
        for run in steps.values():
            torch.testing.assert_close(run(), steps["eager PyTorch"](), rtol=1e-3, atol=1e-3)
        compare(f"{op}, 1024 x 1024, forward and backward, {title}", steps, 30)


def jax_steps() -> None:
    x, dout = jax.random.normal(jax.random.key(0), (2, 1024, 1024))
    alpha = jax.random.uniform(jax.random.key(1), (1024,)) + 0.5
    functions = {"wrapped": isru.jax.wrap(isru.ops.Isru), "JAX": lambda x, a: x / jax.numpy.sqrt(1 + a * x * x)}

    def step(f: Any, *arguments: Any) -> Step:
        compiled = jax.jit(jax.value_and_grad(lambda x, alpha, dout: (f(x, alpha) * dout).sum(), argnums=(0, 1)))
        return lambda: jax.block_until_ready(compiled(*arguments))

    for title, arguments in [("4 elements", (x[0, :4], alpha[:4], dout[0, :4])), ("1024 x 1024", (x, alpha, dout))]:
        compare(f"{title}, under jax.jit", {name: step(f, *arguments) for name, f in functions.items()}, 30)


if __name__ == "__main__":
    torch.manual_seed(0)
    activation = isru.torch.wrap(isru.ops.Isru)
    tiny_calls(activation)
    large_steps("Isru", activation, isru_formula)
    large_steps("sin(alpha x)", isru.torch.wrap(with_sine(isru.ops.Sin)), with_sine(torch.sin))
    jax_steps()
