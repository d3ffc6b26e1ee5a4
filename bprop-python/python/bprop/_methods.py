"""The methods that a tensor shares with NumPy's arrays. They import `bprop.numpy` when they are first used."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from . import numpy as xp
    from ._tensor import Tensor
    from .numpy._arguments import Axes
    from .numpy._dtypes import ArrayLike, DType
    from .numpy._indexing import At


@functools.cache
def module(name: str) -> Any:
    """A module that lies above tensors, and needs NumPy."""
    return importlib.import_module(f"{__package__}.{name}")


class _Namespace:
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(module("numpy"), name))


if not TYPE_CHECKING:
    xp = _Namespace()


class Methods:
    """The part of `Tensor` that only hands on to `bprop.numpy`."""

    __slots__ = ()

    @property
    def at(self) -> At:
        """Updates that give a new tensor: `x.at[index].set(values)`, and `add`, `multiply`, `min` and others."""
        found: At = module("numpy._indexing").At(self)
        return found

    @property
    def mT(self: Any) -> Tensor:
        """Each matrix in the last two axes transposed."""
        return xp.matrix_transpose(self)

    @property
    def real(self: Any) -> Tensor:
        """The real part."""
        return xp.real(self)

    @property
    def imag(self: Any) -> Tensor:
        """The imaginary part."""
        return xp.imag(self)

    @property
    def flat(self: Any) -> Tensor:
        """The elements as a vector."""
        return xp.ravel(self)

    @property
    def device(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def to_device(self: Any, device: str, /, *, stream: None = None) -> Tensor:
        """The tensor itself, which is on the only device."""
        if stream is not None:
            raise ValueError("the CPU has no `stream`")
        return xp.asarray(self, device=device)

    def conj(self: Any) -> Tensor:
        """The complex conjugate."""
        return xp.conj(self)

    conjugate = conj

    def copy(self: Any) -> Tensor:
        """The tensor itself, which never changes."""
        return xp.copy(self)

    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The largest element over some axes, or all."""
        return xp.max(self, axis, keepdims=keepdims)

    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The smallest element over some axes, or all."""
        return xp.min(self, axis, keepdims=keepdims)

    def argmax(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first largest element along an axis, or among all."""
        return xp.argmax(self, axis, keepdims=keepdims)

    def argmin(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first smallest element along an axis, or among all."""
        return xp.argmin(self, axis, keepdims=keepdims)

    def prod(self: Any, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
        """The product over some axes, or all."""
        return xp.prod(self, axis, dtype, keepdims=keepdims)

    def var(self: Any, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """The variance over some axes, or all."""
        return xp.var(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    def std(self: Any, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """The standard deviation over some axes, or all."""
        return xp.std(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Whether some element is other than 0."""
        return xp.any(self, axis, keepdims=keepdims)

    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Whether no element is 0."""
        return xp.all(self, axis, keepdims=keepdims)

    def cumsum(self: Any, axis: int | None = None, dtype: DType = None) -> Tensor:
        """The running sum along an axis, or of all the elements."""
        return xp.cumsum(self, axis, dtype)

    def cumprod(self: Any, axis: int | None = None, dtype: DType = None) -> Tensor:
        """The running product along an axis, or of all the elements."""
        return xp.cumprod(self, axis, dtype)

    def clip(self: Any, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
        """The elements within bounds."""
        return xp.clip(self, min, max)

    def round(self: Any, decimals: int = 0) -> Tensor:
        """The elements to a number of decimal places."""
        return xp.round(self, decimals)

    def dot(self: Any, b: ArrayLike) -> Tensor:
        """The product of vectors or matrices."""
        return xp.dot(self, b)

    def transpose(self: Any, *axes: int | Sequence[int] | None) -> Tensor:
        """The axes in another order, by default in reverse."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return xp.permute_dims(self, order)

    def swapaxes(self: Any, axis1: int, axis2: int) -> Tensor:
        """Two axes exchanged."""
        return xp.swapaxes(self, axis1, axis2)

    def ravel(self: Any, order: Literal["C", "F"] = "C") -> Tensor:
        """The elements as a vector."""
        return xp.ravel(self, order)

    flatten = ravel

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        """Without some axes of extent 1, by default all."""
        return xp.squeeze(self, axis)

    def repeat(self: Any, repeats: ArrayLike, axis: int | None = None) -> Tensor:
        """Each slice along an axis, or each element, several times in a row."""
        return xp.repeat(self, repeats, axis)

    def take(self: Any, indices: ArrayLike, axis: int | None = None) -> Tensor:
        """The slices along an axis, or the elements, at some positions."""
        return xp.take(self, indices, axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """One diagonal, as the last axis."""
        return xp.diagonal(self, offset, axis1, axis2)

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None) -> Tensor:
        """The sum of a diagonal."""
        return xp.trace(self, offset, axis1, axis2, dtype)

    def argsort(self: Any, axis: int | None = -1) -> Tensor:
        """The positions that sort the elements along an axis."""
        return xp.argsort(self, axis)

    def searchsorted(self: Any, v: ArrayLike, side: Literal["left", "right"] = "left") -> Tensor:
        """Where each of `v` would go into this ascending vector."""
        return xp.searchsorted(self, v, side)

    def nonzero(self: Any) -> tuple[Tensor, ...]:
        """For each axis, the positions of the elements that are not 0."""
        return xp.nonzero(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"`api_version` is {api_version!r}, and bprop follows the standard up to 2024.12")
        return module("numpy")

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return module("_dispatch").array_function(function, types, arguments, keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return module("_dispatch").array_ufunc(ufunc, method, inputs, options)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise TypeError(module("_dispatch").IMMUTABLE)
