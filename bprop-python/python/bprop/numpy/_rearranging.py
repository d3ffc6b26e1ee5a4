"""Rarer ways to move elements. NumPy moves their numbers, and one gather then moves them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._tensor import Tensor
from ._arguments import Integers, integers
from ._creation import asarray, zeros
from ._dtypes import ArrayLike, promoted, tensor
from ._searching import take
from ._shapes import concat, ndim, ravel, split


def _moved(move: Callable[..., Any], *arrays: ArrayLike) -> Tensor:
    """What `move` makes of the arrays. The number 0 stands for a zero."""
    xs = promoted(*map(tensor, arrays))
    starts = itertools.accumulate((x.size for x in xs), initial=1)
    numbers = [start + np.arange(x.size).reshape(x.shape) for start, x in zip(starts, xs, strict=False)]
    return take(concat([zeros(1, xs[0].dtype), *map(ravel, xs)]), move(*numbers))


def block(arrays: Sequence[Any]) -> Tensor:
    """One array from nested lists of blocks."""

    def blocks(item: Any) -> list[Any]:
        return [found for inner in item for found in blocks(inner)] if isinstance(item, list) else [item]

    def nested(item: Any, numbers: Iterable[Any]) -> Any:
        return [nested(inner, numbers) for inner in item] if isinstance(item, list) else next(iter(numbers))

    return _moved(lambda *numbers: np.block(nested(arrays, iter(numbers))), *blocks(arrays))


def dstack(tup: Iterable[ArrayLike]) -> Tensor:
    """The arrays behind each other, along a third axis."""
    return concat(map(atleast_3d, tup), 2)


def atleast_3d(x: ArrayLike, /) -> Tensor:
    """`x`, or with fewer axes as an image of one channel."""
    return tensor(x) if ndim(x) > 2 else tensor(x)[(None,) * (2 - ndim(x))][..., None]


def hsplit(ary: ArrayLike, indices_or_sections: Integers) -> list[Tensor]:
    """`split` of the columns."""
    return split(ary, indices_or_sections, min(ndim(ary) - 1, 1))


def vsplit(ary: ArrayLike, indices_or_sections: Integers) -> list[Tensor]:
    """`split` of the rows."""
    return split(ary, indices_or_sections)


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """`arr` with `values` before some positions."""
    return _moved(lambda old, new: np.insert(old, obj, new, axis), arr, asarray(values, tensor(arr).dtype))


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    """`arr` without some slices."""
    return _moved(lambda numbers: np.delete(numbers, obj, axis), arr)


def compress(condition: Any, a: ArrayLike, axis: int | None = None) -> Tensor:
    """The slices for which a constant condition holds."""
    return _moved(lambda numbers: np.compress(condition, numbers, axis), a)


def resize(a: ArrayLike, new_shape: Integers) -> Tensor:
    """The elements in another shape, cut or repeated to fill it."""
    return _moved(lambda numbers: np.resize(numbers, integers(new_shape)), a)


def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """`m` turned by `k` quarters in the plane of two axes."""
    return _moved(lambda numbers: np.rot90(numbers, k, axes), m)


def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    """The matrix with all the elements on diagonal `k`."""
    return _moved(lambda numbers: np.diagflat(numbers, k), v)


def sliding_window_view(x: ArrayLike, window_shape: Integers, axis: Any = None) -> Tensor:
    """Every window of a shape, along new last axes."""
    return _moved(lambda numbers: np.lib.stride_tricks.sliding_window_view(numbers, integers(window_shape), axis), x)
