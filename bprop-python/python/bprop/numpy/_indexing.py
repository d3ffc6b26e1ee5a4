"""Indexing by arrays and masks, and `x.at[index]`."""

import operator
from typing import Any

from .._tensor import Tensor
from ._creation import arange, asarray
from ._dtypes import ArrayLike, call, cast, dtype_of, kind_of, promoted, tensor, widened
from ._elementwise import where
from ._searching import nonzero, positions
from ._shapes import broadcast_shapes, broadcast_to, ravel, reshape, squeeze

_WHOLE = slice(None)


def _entry(entry: Any) -> Any:
    """A slice, None, `...`, a Python integer, or a tensor of integers or bools."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return entry
    if not isinstance(entry, bool | list | tuple | range) and not hasattr(entry, "__array__"):
        if not hasattr(entry, "__index__"):
            raise TypeError(f"an index holds integers, slices, None, `...`, arrays and masks, not {entry!r}")
        return operator.index(entry)
    found = tensor(entry)
    if dtype_of(found) == "bool":
        return found
    found = positions(entry if isinstance(entry, list | tuple | range) else found)
    return found if found._value.is_transformed or found.ndim else found.item()


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Tensor) and dtype_of(entry) == "bool"


class _Index:
    """An index, taken apart into a view and the tensors that then pick from its axes."""

    def __init__(self, shape: tuple[int, ...], index: Any) -> None:
        self.entries = [_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
        self.is_basic = not any(isinstance(entry, Tensor) for entry in self.entries)
        covered = sum(one.ndim if _is_mask(one) else one is not None and one is not Ellipsis for one in self.entries)
        if covered > len(shape) or sum(entry is Ellipsis for entry in self.entries) > 1:
            raise IndexError(f"cannot index shape {shape}: too many indices")
        self.view: list[slice | None] = []
        self.picks: list[Tensor] = []
        self.axes: list[int] = []
        # An empty `...` parts the picks around it as an axis would, so it gets one, which is dropped in the end.
        self.parting: int | None = None
        for entry in self.entries:
            if entry is Ellipsis:
                self.parting = len(self.view) if covered == len(shape) and self.picks else None
                self.view += [_WHOLE] * (len(shape) - covered) if self.parting is None else [None]
            elif entry is None or isinstance(entry, slice):
                self.view.append(entry)
            else:
                self._pick(shape, tensor(entry))

    def _pick(self, shape: tuple[int, ...], entry: Tensor) -> None:
        first, axis = len(self.view), sum(one is not None for one in self.view)
        if not _is_mask(entry):
            self.view.append(_WHOLE)
            picks = [entry]
        else:
            if entry.shape != shape[axis : axis + entry.ndim] and entry.size:
                raise IndexError(f"a mask of shape {entry.shape} does not fit shape {shape} at axis {axis}")
            self.view += [_WHOLE if entry.ndim else None] * max(entry.ndim, 1)
            entry = entry if entry.ndim else entry[None]
            picks = [entry] if entry._value.is_transformed else list(nonzero(entry))
        self.picks += picks
        self.axes += range(first, first + len(picks))

    def read(self, x: Tensor) -> Tensor:
        if self.is_basic:
            return x[tuple(self.entries)]
        view = x[tuple(self.view)]
        try:
            result = self._picked(view)
        except ValueError as error:
            raise IndexError(f"cannot index shape {x.shape}: {error}") from None
        if self.parting is None:
            return result
        return squeeze(result, -sum(axis not in self.axes for axis in range(self.parting, view.ndim)))

    def _picked(self, view: Tensor) -> Tensor:
        if any(map(_is_mask, self.picks)):
            return call("Index", view, self.picks, self.axes)
        if len(self.picks) == 1:
            return call("Gather", view, *self.picks, *self.axes)
        kept = [extent for axis, extent in enumerate(view.shape) if axis not in self.axes]
        place = self.axes[0] if self.axes[-1] - self.axes[0] == len(self.axes) - 1 else 0
        shape = [*kept[:place], *broadcast_shapes(*(pick.shape for pick in self.picks)), *kept[place:]]
        return call("IndexTo", view, self.picks, self.axes, True, shape)


def read(x: Tensor, index: Any) -> Tensor:
    """`x[index]`, for any index that NumPy takes."""
    return _Index(x.shape, index).read(x)


class At:
    """What `x.at` gives: index it, and call a method of the `Places`."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> "Places":
        return Places(self._x, index)


class Places:
    """Some elements of a tensor. Each method but `get` gives a new tensor of the same shape and dtype."""

    def __init__(self, x: Tensor, index: Any) -> None:
        self._x, self._index = x, _Index(x.shape, index)

    def get(self) -> Tensor:
        """The elements."""
        return self._index.read(self._x)

    def set(self, values: ArrayLike) -> Tensor:
        """With `values` in their place. Of several for one element, the last wins."""
        return self._put(self._fitted(values), accumulate=False)

    def add(self, values: ArrayLike) -> Tensor:
        """With `values` added, also to an element that is named again."""
        return self._put(widened(self._fitted(values)), accumulate=True)

    def subtract(self, values: ArrayLike) -> Tensor:
        """With `values` subtracted."""
        return self._put(-widened(self._fitted(values)), accumulate=True)

    def multiply(self, values: ArrayLike) -> Tensor:
        """Multiplied by `values`."""
        return self._combined("TensorScatterMul", values)

    def divide(self, values: ArrayLike) -> Tensor:
        """Divided by `values`."""
        return self._combined("TensorScatterDiv", values)

    def min(self, values: ArrayLike) -> Tensor:
        """With the smallest of each element and its `values`."""
        return self._combined("TensorScatterMin", values)

    def max(self, values: ArrayLike) -> Tensor:
        """With the largest of each element and its `values`."""
        return self._combined("TensorScatterMax", values)

    def _fitted(self, values: ArrayLike) -> Tensor:
        own, common = dtype_of(self._x), dtype_of(promoted(self._x, values)[1])
        if kind_of(common) > kind_of(own):
            raise TypeError(f"a tensor of {self._x.dtype} cannot hold {tensor(values).dtype}; use `astype` on either")
        return asarray(values, own)

    def _positions(self) -> Tensor:
        """The row-major position of each element, in memory that does not grow with the tensor's other elements."""
        shape = self._x.shape
        found = self._index.read(broadcast_to(0, shape))
        for axis, extent in enumerate(shape):
            steps = arange(extent)[(..., *[None] * (len(shape) - 1 - axis))]
            found = found * extent + self._index.read(broadcast_to(steps, shape))
        return found

    def _put(self, values: Tensor, accumulate: bool) -> Tensor:
        index, x = self._index, cast(self._x, dtype_of(values))
        if not index.picks or any(entry != _WHOLE for entry in index.view):
            result = reshape(call("IndexPut", ravel(x), [self._positions()], values, None, accumulate), x.shape)
        elif index.axes == [0] and _is_mask(mask := index.picks[0]) and values.ndim <= x.ndim - mask.ndim:
            result = where(mask[(..., *[None] * (x.ndim - mask.ndim))], x + values if accumulate else values, x)
        else:
            result = call("IndexPut", x, index.picks, values, index.axes, accumulate)
        return cast(result, dtype_of(self._x))

    def _combined(self, primitive: str, values: ArrayLike) -> Tensor:
        x, places = self._x, self._positions()
        updates = ravel(broadcast_to(widened(self._fitted(values)), places.shape))
        return cast(reshape(call(primitive, ravel(widened(x)), ravel(places)[:, None], updates), x.shape), dtype_of(x))
