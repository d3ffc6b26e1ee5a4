"""Functions that move elements and compute nothing."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np

from .._tensor import Tensor
from ._arguments import Axes, Integers, along, axes_in, axis_in, integers, require_choice
from ._creation import asarray, full
from ._dtypes import ArrayLike, DType, call, call_many, cast, dtype_of, promoted, tensor


def shape(a: ArrayLike) -> tuple[int, ...]:
    """The extent of each axis."""
    return tensor(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return tensor(a).ndim


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, or the product of the extents of some axes."""
    return math.prod(shape(a)[one] for one in axes_in(axis, ndim(a)))


def reshape(x: ArrayLike, /, shape: Integers, order: Literal["C", "F"] = "C", *, copy: bool | None = None) -> Tensor:
    """The elements under another shape, in which one extent may be -1. No copy can be told from a view."""
    require_choice("order", order, "C", "F")
    if order == "F":
        return reshape(tensor(x).T, integers(shape)[::-1]).T
    return call("Reshape", tensor(x), integers(shape))


def ravel(a: ArrayLike, order: Literal["C", "F"] = "C") -> Tensor:
    """The elements as a vector."""
    return reshape(a, -1, order)


def permute_dims(x: ArrayLike, /, axes: Axes = None) -> Tensor:
    """The axes in another order, by default in reverse."""
    return tensor(x).T if axes is None else call("Transpose", tensor(x), integers(axes))


def swapaxes(a: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
    """Two axes exchanged."""
    a = tensor(a)
    order, first, second = list(range(a.ndim)), axis_in(axis1, a.ndim), axis_in(axis2, a.ndim)
    order[first], order[second] = second, first
    return permute_dims(a, order)


def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """Each matrix in the last two axes transposed."""
    return swapaxes(x, -1, -2)


def moveaxis(x: ArrayLike, source: Integers, destination: Integers, /) -> Tensor:
    """Some axes in new places, and the others in their order."""
    x = tensor(x)
    sources, destinations = axes_in(source, x.ndim), axes_in(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"`source` and `destination` differ in length: {source} and {destination}")
    moved, others = dict(zip(destinations, sources, strict=True)), (one for one in range(x.ndim) if one not in sources)
    return permute_dims(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


def expand_dims(x: ArrayLike, /, axis: Integers = 0) -> Tensor:
    """`x` with new axes of extent 1, at these places of the result."""
    x = tensor(x)
    rank = x.ndim + len(integers(axis))
    new, extents = axes_in(axis, rank), iter(x.shape)
    return reshape(x, [1 if place in new else next(extents) for place in range(rank)])


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Tensor:
    """`x` without some axes of extent 1, by default all."""
    x = tensor(x)
    dropped = [one for one in axes_in(axis, x.ndim) if axis is not None or x.shape[one] == 1]
    if any(x.shape[one] != 1 for one in dropped):
        raise ValueError(f"cannot squeeze axis {axis} of shape {x.shape}, whose extent is not 1")
    return reshape(x, [extent for one, extent in enumerate(x.shape) if one not in dropped])


def atleast_1d(x: ArrayLike, /) -> Tensor:
    """`x`, or a number as a vector."""
    return tensor(x)[(None,) * (1 - ndim(x))]


def atleast_2d(x: ArrayLike, /) -> Tensor:
    """`x`, or a number or a vector as one row."""
    return tensor(x)[(None,) * (2 - ndim(x))]


def broadcast_shapes(*shapes: Integers) -> tuple[int, ...]:
    """The shape that all of these broadcast to."""
    return np.broadcast_shapes(*map(integers, shapes))


def broadcast_to(x: ArrayLike, /, shape: Integers) -> Tensor:
    """`x` stretched to a shape."""
    return full(shape, x)


def broadcast_arrays(*arrays: ArrayLike) -> list[Tensor]:
    """The arrays, stretched to one shape."""
    xs = list(map(tensor, arrays))
    common = broadcast_shapes(*(x.shape for x in xs))
    return [broadcast_to(x, common) for x in xs]


def _joined(primitive: str, arrays: Iterable[ArrayLike], axis: SupportsIndex, dtype: DType) -> Tensor:
    parts = list(arrays)
    if not parts:
        raise ValueError("there must be at least one array to join")
    return asarray(call(primitive, promoted(*parts), operator.index(axis)), dtype)


def concat(arrays: Iterable[ArrayLike], /, axis: SupportsIndex | None = 0, *, dtype: DType = None) -> Tensor:
    """The arrays joined along an axis. With None, all their elements in one vector."""
    return _joined("Concat", map(ravel, arrays) if axis is None else arrays, axis or 0, dtype)


def stack(arrays: Iterable[ArrayLike], /, axis: SupportsIndex = 0, *, dtype: DType = None) -> Tensor:
    """Arrays of one shape, joined along a new axis."""
    return _joined("Stack", arrays, axis, dtype)


def vstack(tup: Iterable[ArrayLike]) -> Tensor:
    """The arrays below each other, vectors as rows."""
    return concat(map(atleast_2d, tup))


def hstack(tup: Iterable[ArrayLike]) -> Tensor:
    """The arrays beside each other."""
    parts = list(map(atleast_1d, tup))
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def column_stack(tup: Iterable[ArrayLike]) -> Tensor:
    """The arrays beside each other, vectors as columns."""
    return concat([part[:, None] if part.ndim == 1 else part for part in map(atleast_1d, tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """`values` after `arr`."""
    return concat([arr, values], axis)


def unstack(x: ArrayLike, /, *, axis: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along an axis."""
    x = tensor(x)
    return call_many("Unstack", x, operator.index(axis)) if x.shape[axis_in(axis, x.ndim)] else ()


def array_split(ary: ArrayLike, indices_or_sections: Integers, axis: SupportsIndex = 0) -> list[Tensor]:
    """The parts between some positions of an axis, or a number of parts whose extents differ by at most 1."""
    x = tensor(ary)
    axis, cuts = axis_in(axis, x.ndim), integers(indices_or_sections)
    if np.ndim(indices_or_sections) == 0:  # type: ignore[arg-type]
        if cuts[0] < 1:
            raise ValueError(f"cannot split into {cuts[0]} parts")
        each, more = divmod(x.shape[axis], cuts[0])
        cuts = tuple(part * each + min(part, more) for part in range(1, cuts[0]))
    return [x[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, x.shape[axis]])]


def split(ary: ArrayLike, indices_or_sections: Integers, axis: SupportsIndex = 0) -> list[Tensor]:
    """`array_split`, where a number of parts must divide the extent."""
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:  # type: ignore[arg-type]
        raise ValueError(f"cannot split axis {axis} of shape {shape(ary)} into {len(parts)} equal parts")
    return parts


def flip(x: ArrayLike, /, axis: Axes = None) -> Tensor:
    """`x` backwards along some axes, by default all."""
    return call("ReverseV2", tensor(x), axes_in(axis, ndim(x)))


def flipud(m: ArrayLike) -> Tensor:
    """The rows in reverse order."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Tensor:
    """The columns in reverse order."""
    return flip(m, 1)


def roll(x: ArrayLike, /, shift: Integers, axis: Axes = None) -> Tensor:
    """The elements moved along some axes, or in row-major order. What leaves at one end comes back at the other."""
    x, shifts = tensor(x), integers(shift)
    if axis is None:
        return call("Roll", x, (sum(shifts),))
    pairs = np.broadcast_arrays(shifts, integers(axis))
    return call("Roll", x, *map(integers, pairs)) if integers(axis) else x


def tile(x: ArrayLike, repetitions: Integers, /) -> Tensor:
    """Copies of the whole, side by side along each axis."""
    return call("Tile", tensor(x), integers(repetitions))


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: SupportsIndex | None = None) -> Tensor:
    """Each slice along an axis, or each element, several times in a row."""
    x, counts = (ravel(x) if axis is None else tensor(x)), cast(ravel(repeats), "i64")
    axis = axis_in(axis or 0, x.ndim)
    if counts._value.is_transformed:
        return call("RepeatInterleaveTensor", x, counts, axis)
    if counts.size == 1:
        return call("RepeatInterleaveInt", x, counts.item(), axis)
    return call("Gather", x, call("RepeatedPositions", counts, x.shape[axis], int(counts.sum())), axis)


def pad(
    array: ArrayLike,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: Any = None,
) -> Tensor:
    """`array` with more elements before and after each axis: constants, by default 0, or copies of its own."""
    require_choice("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    x = tensor(array)
    widths = [integers(pair) for pair in np.broadcast_to(pad_width, (x.ndim, 2))]
    if constant_values is None and mode == "constant":
        return call("Pad", x, widths)
    if constant_values is not None and mode != "constant":
        raise ValueError(f"`constant_values` does not go with the mode {mode!r}")
    for axis, sides in enumerate(widths):
        if mode == "constant":
            values = broadcast_to(asarray(constant_values, dtype_of(x)), (x.ndim, 2))[axis]
            ends = [full([*x.shape[:axis], sides[end], *x.shape[axis + 1 :]], values[end]) for end in (0, 1)]
            x = concat([ends[0], x, ends[1]], axis)
        elif any(sides):
            x = call("Gather", x, np.pad(np.arange(x.shape[axis]), (sides[0], sides[1]), mode), axis)
    return x


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """One diagonal of the matrices that two axes span, as the last axis."""
    return call("Diagonal", tensor(a), offset, axis1, axis2)


transpose, concatenate = permute_dims, concat
