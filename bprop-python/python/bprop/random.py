"""Random numbers that are a function of a key, so that they repeat eagerly, compiled, and on any number of threads.

Use a key once, and get further ones from `split`.
"""

import operator
from collections.abc import Sequence
from typing import Any

from ._tensor import Tensor, built_in

__all__ = ["bernoulli", "dropout", "key", "normal", "permutation", "split", "uniform"]

Shape = int | Sequence[int]


def _call(name: str, *arguments: Any) -> Any:
    return built_in(name).apply(arguments, {})


def _drawn(name: str, key: Tensor, shape: Shape, dtype: Any) -> Tensor:
    return Tensor(_call(name, key, dtype, tuple(shape) if isinstance(shape, Sequence) else (shape,)))


def key(seed: int) -> Tensor:
    """The key for a seed from 0 to 2**64 - 1, which is that of Rust's `random_key`."""
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"`seed` must be from 0 to 2**64 - 1, not {seed}")
    return Tensor([(operator.index(seed) + 2**63) % 2**64 - 2**63, 0], "int64")


def split(key: Tensor, count: int = 2) -> tuple[Tensor, ...]:
    """New keys, whose draws are independent of each other's and of those of `key`."""
    return tuple(_call("SplitKey", key, count))


def normal(key: Tensor, shape: Shape = (), dtype: Any = "float64") -> Tensor:
    """Normal numbers with mean 0 and variance 1."""
    return _drawn("RandomNormal", key, shape, dtype)


def uniform(key: Tensor, shape: Shape = (), dtype: Any = "float64", low: Any = 0.0, high: Any = 1.0) -> Tensor:
    """Uniform numbers from `low` up to `high`."""
    return Tensor(_drawn("RandomUniform", key, shape, dtype) * (high - low) + low)


def bernoulli(key: Tensor, p: Any = 0.5, shape: Shape | None = None) -> Tensor:
    """Bools that are true with the probability `p`, by default in its shape."""
    return Tensor(uniform(key, getattr(p, "shape", ()) if shape is None else shape) < p)


def permutation(key: Tensor, x: Any) -> Tensor:
    """The rows of an array, or the numbers below an integer, in a random order."""
    if not getattr(x, "ndim", 0) and not isinstance(x, Sequence):
        return Tensor(_call("RandomPermutation", key, operator.index(x)))
    return Tensor(x)[permutation(key, len(x))]


def dropout(key: Tensor, x: Any, rate: float) -> Tensor:
    """`x` with each element zeroed with the probability `rate`, and the others scaled so that its mean stays."""
    return Tensor(_call("Dropout", x, key, rate))
