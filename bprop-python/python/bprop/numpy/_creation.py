"""New tensors."""

import operator
from typing import Any, Literal, SupportsIndex

import numpy as np

from .._arrays import dtype_name
from .._dlpack import from_dlpack as _from_dlpack
from .._tensor import Tensor
from ._arguments import Integers, integers, require_choice
from ._dtypes import (
    FLOAT,
    ArrayLike,
    DType,
    astype,
    call,
    cast,
    dtype_of,
    inexact,
    is_complex,
    kind_of,
    require_cpu,
    tensor,
)


def asarray(obj: Any, /, dtype: DType = None, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor of an array, a number, or nested lists, in which tensors keep their gradients."""
    require_cpu(device)
    if copy is False and not (isinstance(obj, Tensor) and (dtype is None or dtype_name(dtype) == dtype_of(obj))):
        raise ValueError("with `copy=False`, the argument must already be a tensor of that dtype")
    if isinstance(obj, Tensor):
        return obj if dtype is None else astype(obj, dtype)
    return Tensor(obj, dtype)


def array(object: Any, dtype: DType = None, *, copy: bool | None = True, ndmin: int = 0) -> Tensor:
    """`asarray`, with at least `ndmin` axes."""
    x = asarray(object, dtype, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin else x


def copy(a: ArrayLike) -> Tensor:
    """The tensor itself, which never changes."""
    return tensor(a)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the data of any array on the CPU that has `__dlpack__`."""
    require_cpu(device)
    return _from_dlpack(x, copy=copy)


def full(shape: Integers, fill_value: ArrayLike, dtype: DType = None, *, device: str | None = None) -> Tensor:
    """One value everywhere."""
    extents = integers(shape)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"an extent is negative in {extents}")
    return call("BroadcastTo", asarray(fill_value, dtype, device=device), extents)


def zeros(shape: Integers, dtype: DType = None, *, device: str | None = None) -> Tensor:
    """Zeros, by default of float64."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Integers, dtype: DType = None, *, device: str | None = None) -> Tensor:
    """Ones, by default of float64."""
    return full(shape, 1.0, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DType = None,
    *,
    shape: Integers | None = None,
    device: str | None = None,
) -> Tensor:
    """One value everywhere, in the shape and dtype of `x`."""
    x = tensor(x)
    return full(x.shape if shape is None else shape, fill_value, dtype_of(x) if dtype is None else dtype, device=device)


def zeros_like(
    x: ArrayLike, /, dtype: DType = None, *, shape: Integers | None = None, device: str | None = None
) -> Tensor:
    """Zeros in the shape and dtype of `x`."""
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(
    x: ArrayLike, /, dtype: DType = None, *, shape: Integers | None = None, device: str | None = None
) -> Tensor:
    """Ones in the shape and dtype of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


empty, empty_like = zeros, zeros_like


def _number(item: Any) -> Any:
    return item.__array__().item() if hasattr(item, "__array__") else item


def arange(start: Any, /, stop: Any = None, step: Any = 1, dtype: DType = None, *, device: str | None = None) -> Tensor:
    """The numbers from `start` in steps, up to but not including `stop`."""
    require_cpu(device)
    bounds = list(map(_number, (0, start, step) if stop is None else (start, stop, step)))
    own = "f64" if any(isinstance(bound, float) for bound in bounds) else "i64"
    wanted = own if dtype is None else dtype_name(dtype)
    return cast(call("Arange", *bounds, "f64" if kind_of(wanted) >= FLOAT else own), wanted)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    dtype: DType = None,
    device: str | None = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, along a new first axis."""
    require_cpu(device)
    (first, last), count = inexact(start, stop), operator.index(num)
    if is_complex(first):
        parts = (linspace(call(part, first), call(part, last), count, endpoint) for part in ("Real", "Imag"))
        points = call("Complex", *parts)
    else:
        points = call("LinSpace", first, last, count + (not endpoint))[:count]
    if dtype is not None and kind_of(dtype_name(dtype)) < FLOAT:
        points = call("Floor", points)
    return asarray(points, dtype)


def logspace(
    start: ArrayLike, stop: ArrayLike, num: SupportsIndex = 50, endpoint: bool = True, base: float = 10.0
) -> Tensor:
    """`base` to the powers of `linspace`."""
    return base ** linspace(start, stop, num, endpoint)


def geomspace(start: ArrayLike, stop: ArrayLike, num: SupportsIndex = 50, endpoint: bool = True) -> Tensor:
    """`num` numbers from `start` to `stop`, with one ratio between neighbours."""
    first, last = inexact(start, stop)
    return first * call("Exp", linspace(0, call("Log", last / first), num, endpoint))


def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    /,
    k: int = 0,
    dtype: DType = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    return asarray(call("Eye", n_rows, n_cols, k, "bool"), np.float64 if dtype is None else dtype, device=device)


def identity(n: SupportsIndex, dtype: DType = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def _matrices(x: ArrayLike) -> Tensor:
    x = tensor(x)
    return call("BroadcastTo", x, 2 * x.shape) if x.ndim == 1 else x


def tril(x: ArrayLike, /, k: int = 0) -> Tensor:
    """Each matrix with zeros above diagonal `k`."""
    return call("Tril", _matrices(x), k)


def triu(x: ArrayLike, /, k: int = 0) -> Tensor:
    """Each matrix with zeros below diagonal `k`."""
    return call("Triu", _matrices(x), k)


def diag(v: ArrayLike, k: int = 0) -> Tensor:
    """The matrix with a vector on diagonal `k`, or that diagonal of a matrix."""
    v = tensor(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}")
    if v.ndim == 2:
        return call("Diagonal", v, k)
    return call("Pad", call("Diag", v), [[0, k], [k, 0]] if k > 0 else [[-k, 0], [0, -k]])


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False) -> list[Tensor]:
    """Each vector along an axis of its own, and unless `sparse` repeated along those of all the others."""
    require_choice("indexing", indexing, "xy", "ij")
    axes = [1, 0, *range(2, len(arrays))] if indexing == "xy" and len(arrays) > 1 else list(range(len(arrays)))
    lines = [
        tensor(one).reshape([-1 if other == axis else 1 for other in range(len(axes))])
        for one, axis in zip(arrays, axes, strict=True)
    ]
    return lines if sparse else [full(np.broadcast_shapes(*(line.shape for line in lines)), line) for line in lines]
