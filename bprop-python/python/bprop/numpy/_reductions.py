"""Sums, extremes and statistics over axes."""

import builtins
import math
from collections.abc import Callable
from typing import Literal, SupportsIndex

from .._arrays import dtype_name
from .._tensor import Tensor, shortcut
from ._arguments import Axes, along, axes_in, axis_in, integers, require_choice
from ._creation import asarray, full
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
    names_of,
    tensor,
    widened,
)
from ._elementwise import conj, imag, isclose, isnan, real, sqrt, square, where
from ._shapes import atleast_1d, atleast_2d, broadcast_to, concat, moveaxis, ravel, reshape, size, vstack

_SUM = shortcut("ReduceSum", names_of(FLOAT))
Method = Literal["linear", "lower", "higher", "nearest", "midpoint"]


def _reduced(primitive: str, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """No axes mean all of them to a primitive, and none to NumPy."""
    if axis is None:
        return call(primitive, x, (), bool(keepdims))
    axes = axes_in(axis, x.ndim)
    return call(primitive, x, axes, bool(keepdims)) if axes else call(primitive, x[None], (0,), False)


def _accumulated(work: Callable[[Tensor], Tensor], x: ArrayLike, dtype: DType) -> Tensor:
    """Integers and bools are summed and multiplied as int64, unless a dtype is given."""
    x = tensor(x)
    own = dtype_of(x) if kind_of(dtype_of(x)) >= FLOAT else "i64"
    name = own if dtype is None else dtype_name(dtype)
    return cast(work(widened(astype(x, name))), name)


def sum(x: ArrayLike, /, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The sum over some axes, by default all."""
    if axis is None and dtype is None and not keepdims and (result := _SUM(x)) is not None:
        return result
    return _accumulated(lambda x: _reduced("ReduceSum", x, axis, keepdims), x, dtype)


def prod(x: ArrayLike, /, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The product over some axes, by default all."""
    return _accumulated(lambda x: _reduced("ReduceProd", x, axis, keepdims), x, dtype)


def mean(x: ArrayLike, /, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The mean over some axes, by default all."""
    return asarray(_reduced("ReduceMean", inexact(asarray(x, dtype))[0], axis, keepdims), dtype)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over some axes, by default all. Ties share the gradient."""
    x = tensor(x)
    return cast(_reduced("ReduceMax", widened(x), axis, keepdims), dtype_of(x))


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element over some axes, by default all. Ties share the gradient."""
    x = tensor(x)
    return cast(_reduced("ReduceMin", widened(x), axis, keepdims), dtype_of(x))


def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is 0."""
    return _reduced("ReduceAll", astype(x, "bool"), axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is other than 0."""
    return _reduced("ReduceAny", astype(x, "bool"), axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are other than 0."""
    return sum(astype(x, "bool"), axis, keepdims=keepdims)


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """Whether the shapes and all the elements are equal."""
    a1, a2 = tensor(a1), tensor(a2)
    return all(a1 == a2) if a1.shape == a2.shape else tensor(False)


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DType = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The squared distances of `n` elements from their mean, summed and divided by `n - correction` (or `ddof`)."""
    if correction and ddof:
        raise ValueError("`correction` and `ddof` mean the same; pass one of them")
    (x,), lost = inexact(asarray(x, dtype)), correction or ddof
    if is_complex(x):
        return var(real(x), axis, ddof=lost, keepdims=keepdims) + var(imag(x), axis, ddof=lost, keepdims=keepdims)
    if lost == int(lost) and (axis is None or integers(axis)):
        return call("Var", x, () if axis is None else axes_in(axis, x.ndim), int(lost), bool(keepdims))
    squares = sum(square(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    return squares / builtins.max(size(x, axis) - lost, 0)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DType = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The square root of `var`."""
    return sqrt(var(x, axis, dtype, correction=correction, ddof=ddof, keepdims=keepdims))


def average(a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean with weights, which have the shape of `a`, or lie along its one `axis`."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = inexact(a, weights)
    if weights.shape != a.shape:
        axes = axes_in(axis, a.ndim)
        if axis is None or len(axes) != 1 or weights.shape != (a.shape[axes[0]],):
            raise ValueError(f"`weights` of shape {weights.shape} do not fit shape {a.shape} and axis {axis}")
        weights = broadcast_to(weights[(..., *[None] * (a.ndim - 1 - axes[0]))], a.shape)
    return sum(a * weights, axis, keepdims=keepdims) / sum(weights, axis, keepdims=keepdims)


def _without_nan(x: ArrayLike, instead: float) -> Tensor:
    x = tensor(x)
    return where(isnan(x), instead, x) if kind_of(dtype_of(x)) >= FLOAT else x


def nansum(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The sum of what is not NaN."""
    return sum(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


def nanmean(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean of what is not NaN."""
    (a,) = inexact(a)
    return nansum(a, axis, keepdims=keepdims) / cast(sum(~isnan(a), axis, keepdims=keepdims), dtype_of(a))


def nanprod(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The product of what is not NaN."""
    return prod(_without_nan(a, 1), axis, dtype, keepdims=keepdims)


def nanvar(a: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance of what is not NaN."""
    (a,) = inexact(a)
    gaps = where(isnan(a), 0, _without_nan(a, 0) - nanmean(a, axis, keepdims=True))
    count = sum(~isnan(a), axis, real(a).dtype, keepdims=keepdims) - ddof
    return sum(real(gaps * conj(gaps)), axis, keepdims=keepdims) / where(count > 0, count, math.nan)


def nanstd(a: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `nanvar`."""
    return sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def nanmax(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest of what is not NaN, or NaN if there is nothing else."""
    return _nan_if_all(a, max(_without_nan(a, -math.inf), axis, keepdims=keepdims), axis, keepdims)


def nanmin(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest of what is not NaN, or NaN if there is nothing else."""
    return _nan_if_all(a, min(_without_nan(a, math.inf), axis, keepdims=keepdims), axis, keepdims)


def _nan_if_all(x: ArrayLike, result: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if kind_of(dtype_of(result)) < FLOAT:
        return result
    return where(all(isnan(x), axis, keepdims=keepdims), math.nan, result)


def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """The quantiles `q`, from 0 to 1, whose axes come first in the result."""
    return _quantile(a, q, axis, method, keepdims, ignores_nan=False)


def nanmedian(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The median of what is not NaN."""
    return _quantile(a, 0.5, axis, "midpoint", keepdims, ignores_nan=True)


def _quantile(a: ArrayLike, q: ArrayLike, axis: Axes, method: Method, keepdims: bool, ignores_nan: bool) -> Tensor:
    require_choice("method", method, "linear", "lower", "higher", "nearest", "midpoint")
    (x,), q = inexact(a), tensor(q)
    axes = axes_in(axis, x.ndim)
    kept = [extent for one, extent in enumerate(x.shape) if one not in axes]
    rows = reshape(moveaxis(x, axes, range(len(kept), x.ndim)), [*kept, size(x, axes)])
    found = call("Quantile", rows, cast(ravel(q), dtype_of(x)), -1, False, method, ignores_nan)
    return reshape(found, [*q.shape, *(_with_ones(x, axes) if keepdims else kept)])


def _with_ones(x: Tensor, axes: tuple[int, ...]) -> list[int]:
    return [1 if one in axes else extent for one, extent in enumerate(x.shape)]


def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return quantile(a, inexact(q)[0] / 100, axis, method=method, keepdims=keepdims)


def median(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return quantile(a, 0.5, axis, method="midpoint", keepdims=keepdims)


def cov(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Tensor:
    """The covariances of variables, which are the rows, or without `rowvar` the columns."""
    given = inexact(*map(tensor, [m] if y is None else [m, y]))
    x = vstack([atleast_2d(one if rowvar else one.T) for one in given])
    centred = x - mean(x, 1, keepdims=True)
    return (centred @ conj(centred.T) / (x.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()


def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations of the variables of `cov`."""
    covariances = atleast_2d(cov(x, y, rowvar))
    spreads = sqrt(real(covariances.diagonal()))
    return (covariances / spreads[:, None] / spreads).squeeze()


def _running(
    primitive: str, start: int, x: ArrayLike, axis: SupportsIndex | None, dtype: DType, include_initial: bool
) -> Tensor:
    x = atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"`axis` is needed for shape {x.shape}")
    at = axis_in(axis or 0, x.ndim)
    result = _accumulated(lambda x: call(primitive, x, at), x, dtype)
    return concat([full(_with_ones(x, (at,)), start, result.dtype), result], at) if include_initial else result


def cumulative_sum(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DType = None, include_initial: bool = False
) -> Tensor:
    """The running sum along an axis."""
    return _running("CumSum", 0, x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DType = None, include_initial: bool = False
) -> Tensor:
    """The running product along an axis."""
    return _running("CumProd", 1, x, axis, dtype, include_initial)


def cumsum(a: ArrayLike, axis: SupportsIndex | None = None, dtype: DType = None) -> Tensor:
    """The running sum along an axis, or of all the elements."""
    return cumulative_sum(ravel(a) if axis is None else a, axis=axis, dtype=dtype)


def cumprod(a: ArrayLike, axis: SupportsIndex | None = None, dtype: DType = None) -> Tensor:
    """The running product along an axis, or of all the elements."""
    return cumulative_prod(ravel(a) if axis is None else a, axis=axis, dtype=dtype)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """The differences of neighbours along an axis, taken `n` times."""
    x = tensor(x)
    at = axis_in(axis, x.ndim)
    if n < 0:
        raise ValueError(f"`n` must not be negative, as {n} is")
    if n and (prepend is not None or append is not None):
        parts = [tensor(part) for part in (prepend, x, append) if part is not None]
        x = concat([part if part.ndim else broadcast_to(part, _with_ones(x, (at,))) for part in parts], at)
    for _ in range(n):
        later, earlier = x[along(at, slice(1, None))], x[along(at, slice(-1))]
        x = later ^ earlier if dtype_of(x) == "bool" else later - earlier
    return x


amax, amin = max, min
