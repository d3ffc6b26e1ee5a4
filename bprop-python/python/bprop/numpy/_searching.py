"""Sorting, searching, picking, and distinct elements."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex

from .._tensor import Tensor
from ._arguments import Integers, axis_in, integers, require_choice
from ._creation import arange
from ._dtypes import (
    INTEGER,
    ArrayLike,
    astype,
    call,
    call_many,
    cast,
    dtype_of,
    inexact,
    is_complex,
    kind_of,
    promoted,
    tensor,
    widened,
)
from ._elementwise import imag, minimum, real, where
from ._shapes import broadcast_arrays, broadcast_shapes, broadcast_to, expand_dims, ravel, reshape, stack, unstack

Kind = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def positions(indices: ArrayLike) -> Tensor:
    """Integers in a dtype that the primitives index with. An empty list counts as integers."""
    found = tensor(indices)
    if kind_of(dtype_of(found)) != INTEGER and not (isinstance(indices, Sequence) and found.size == 0):
        raise TypeError(f"indices are integers, not {found.dtype}")
    return found if dtype_of(found) == "i32" else cast(found, "i64")


def take(x: ArrayLike, indices: ArrayLike, /, axis: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis, or the elements in row-major order, at some positions."""
    return call("Gather", ravel(x) if axis is None else tensor(x), positions(indices), axis or 0)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: SupportsIndex | None = -1) -> Tensor:
    """For each index, the element at its own place but for one axis, where the index says."""
    x, indices = (ravel(x) if axis is None else tensor(x)), positions(indices)
    at = axis_in(axis or 0, x.ndim)
    if x.ndim != indices.ndim:
        raise ValueError(f"the array and its indices differ in rank: shapes {x.shape} and {indices.shape}")
    others = broadcast_shapes(*(one.shape[:at] + one.shape[at + 1 :] for one in (x, indices)))
    return call(
        "GatherD", *(broadcast_to(one, (*others[:at], one.shape[at], *others[at:])) for one in (x, indices)), at
    )


def _extreme(primitive: str, x: ArrayLike, axis: SupportsIndex | None, keepdims: bool) -> Tensor:
    x = widened(tensor(x))
    found = call(primitive, ravel(x) if axis is None else x, axis or 0, "i64")
    return expand_dims(found, range(x.ndim) if axis is None else axis) if keepdims else found


def argmax(x: ArrayLike, /, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element along an axis, or among all."""
    return _extreme("Argmax", x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element along an axis, or among all."""
    return _extreme("Argmin", x, axis, keepdims)


def _sorted(x: ArrayLike, axis: SupportsIndex | None, kind: Kind, descending: bool) -> tuple[Tensor, Tensor]:
    require_choice("kind", kind, None, "quicksort", "mergesort", "heapsort", "stable")
    x = ravel(x) if axis is None else tensor(x)
    values, order = call_many("Sort", widened(x), axis or 0, bool(descending))
    return cast(values, dtype_of(x)), order


def sort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: Kind = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Tensor:
    """The elements in order along an axis. Every sort is stable, which any `kind` and `stable` allow."""
    return _sorted(x, axis, kind, descending)[0]


def argsort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: Kind = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Tensor:
    """The positions that the elements of `sort` come from."""
    return cast(_sorted(x, axis, kind, descending)[1], "i64")


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: Literal["left", "right"] = "left", sorter: ArrayLike | None = None
) -> Tensor:
    """Where each of `x2` would go into the ascending vector `x1`."""
    require_choice("side", side, "left", "right")
    row, values = map(widened, promoted(x1 if sorter is None else take(x1, sorter), x2))
    if row.ndim != 1:
        raise ValueError(f"searchsorted looks in a vector, not in shape {row.shape}")
    return call("SearchSorted", row, values, "i64", side == "right")


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """The number of the bin of each element. The bins must ascend."""
    bins = tensor(bins)
    checked = call("Require", bins, bins[1:] >= bins[:-1], "the `bins` of digitize must ascend")
    return searchsorted(checked, x, "left" if right else "right")


def partition(a: ArrayLike, kth: Integers, axis: SupportsIndex | None = -1) -> Tensor:
    """`sort`, which puts the elements at `kth` in their places, and all others too."""
    return take_along_axis(a, argpartition(a, kth, axis), axis)


def argpartition(a: ArrayLike, kth: Integers, axis: SupportsIndex | None = -1) -> Tensor:
    """The positions that the elements of `partition` come from."""
    order = argsort(a, axis)
    if any(not -order.shape[axis or 0] <= place < order.shape[axis or 0] for place in integers(kth)):
        raise ValueError(f"`kth` is {kth}, which is out of range for shape {order.shape}")
    return order


def unravel_index(indices: ArrayLike, shape: Integers) -> tuple[Tensor, ...]:
    """The coordinates of row-major positions."""
    extents, flat = integers(shape), cast(positions(indices), "i64")
    flat = call("Require", flat, (flat >= 0) & (flat < math.prod(extents)), f"a position is outside shape {extents}")
    return tuple(flat // math.prod(extents[axis + 1 :]) % extent for axis, extent in enumerate(extents))


def choose(a: ArrayLike, choices: Sequence[ArrayLike]) -> Tensor:
    """For each element of `a`, that of the choice which it names."""
    which, *all_choices = broadcast_arrays(positions(a), *promoted(*choices))
    return take_along_axis(stack(all_choices), which[None], 0)[0]


def argwhere(a: ArrayLike) -> Tensor:
    """A row of coordinates for each element that is not 0."""
    return call("NonZero", astype(a, "bool"))


def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not 0."""
    x = tensor(x)
    if not x.ndim:
        raise ValueError("nonzero needs at least one axis")
    found = argwhere(x)
    return tuple(found[:, axis] for axis in range(x.ndim)) if found._value.is_transformed else unstack(found, axis=1)


def flatnonzero(a: ArrayLike) -> Tensor:
    """The row-major positions of the elements that are not 0."""
    return nonzero(ravel(a))[0]


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tensor:
    """The choice of the first condition that holds, or else the default."""
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


def isin(element: ArrayLike, test_elements: ArrayLike, *, invert: bool = False) -> Tensor:
    """Whether each element is among the others."""
    x, table = promoted(tensor(element), ravel(test_elements))
    if not table.size:
        return broadcast_to(invert, x.shape)
    table = sort(table)
    return (take(table, minimum(searchsorted(table, x), table.size - 1)) == x) ^ invert


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """How often each number from 0 on occurs, or the sum of its weights."""
    return call("Bincount", positions(x), None if weights is None else cast(inexact(weights)[0], "f64"), minlength)


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


def _distinct(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The values, the place among them of each element, and the counts."""
    if not is_complex(x):
        values, inverse, counts = call_many("Unique", widened(x))
        return cast(values, dtype_of(x)), inverse, counts
    _, first, inverse, counts = unique_all(_distinct(real(x))[1] * x.size + _distinct(imag(x))[1])
    return take(x, first), inverse, counts


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct elements in order, where each first occurs, the place of each element among them, and the counts."""
    x = tensor(x)
    values, inverse, counts = _distinct(x)
    first = call("UnsortedSegmentMin", arange(x.size), ravel(inverse), values.size)
    return UniqueAll(values, first, reshape(inverse, x.shape), counts)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct elements in order, and how often each occurs."""
    values, _, counts = _distinct(tensor(x))
    return UniqueCounts(values, counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct elements in order, and the place of each element among them."""
    x = tensor(x)
    values, inverse, _ = _distinct(x)
    return UniqueInverse(values, reshape(inverse, x.shape))


def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct elements in order. Each NaN is distinct."""
    return _distinct(tensor(x))[0]


def unique(ar: ArrayLike, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """`unique_values`, or a tuple with the parts of `unique_all` that are asked for."""
    wanted = (True, return_index, return_inverse, return_counts)
    if not any(wanted[1:]):
        return unique_values(ar)
    return tuple(part for part, is_wanted in zip(unique_all(ar), wanted, strict=True) if is_wanted)
