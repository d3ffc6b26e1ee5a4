"""Functions that are given by samples or coefficients."""

from collections.abc import Callable
from typing import Any, SupportsIndex

from .._batching import vmap
from .._tensor import Tensor
from ._arguments import Axes, along, axes_in, axis_in
from ._creation import arange, zeros_like
from ._dtypes import ArrayLike, call, inexact, promoted, tensor
from ._elementwise import where
from ._reductions import diff, sum
from ._shapes import concat, moveaxis
from .linalg import pinv, vector_norm


def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike | None = None, right: ArrayLike | None = None
) -> Tensor:
    """The broken line through the points `(xp, fp)` at each `x`. `xp` must strictly ascend."""
    x, xp, fp = inexact(x, xp, fp)
    result = call("Interp", x, xp, fp)
    result = result if left is None else where(x < xp[0], left, result)
    return result if right is None else where(x > xp[-1], right, result)


def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: SupportsIndex = -1) -> Tensor:
    """The integral of samples along an axis, by trapezoids. They lie at `x`, or else `dx` apart."""
    y = moveaxis(inexact(y)[0], axis, -1)
    widths = dx if x is None else diff(x if tensor(x).ndim == 1 else moveaxis(x, axis, -1))
    return sum((y[..., 1:] + y[..., :-1]) * widths, -1) / 2


def gradient(f: ArrayLike, *spacing: ArrayLike, axis: Axes = None) -> Any:
    """The central differences of evenly spaced samples along each axis, one-sided at the ends."""
    (y,) = inexact(f)
    axes = axes_in(axis, y.ndim)
    if len(spacing) not in (0, 1, len(axes)) or any(tensor(step).ndim for step in spacing):
        raise ValueError("the spacing of `gradient` is one number, or one for each axis")

    def slopes(at: int, step: ArrayLike) -> Tensor:
        if y.shape[at] < 2:
            raise ValueError(f"`gradient` needs two samples along axis {at} of shape {y.shape}")
        steps = diff(y, axis=at)
        ends = concat([steps[along(at, slice(1))], steps, steps[along(at, slice(-1, None))]], at)
        return (ends[along(at, slice(1, None))] + ends[along(at, slice(-1))]) / 2 / step

    found = tuple(map(slopes, axes, spacing if len(spacing) > 1 else (spacing or (1,)) * len(axes)))
    return found[0] if len(found) == 1 else found


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The polynomial with the coefficients `p`, the highest first, at `x`."""
    p, x = promoted(p, x)
    result = zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """The first `N` powers of each element as a row, by default the highest first."""
    x = tensor(x)
    exponents = arange(x.size if N is None else N, dtype=x.dtype)
    return x[:, None] ** (exponents if increasing else exponents[::-1])


def polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> Tensor:
    """The coefficients, the highest first, of the polynomial with the least squared error."""
    x, y = inexact(x, y)
    powers = vander(x, deg + 1)
    lengths = call("StopGradient", vector_norm(powers, axis=0))
    return (pinv(powers / lengths) / lengths[:, None]) @ y


def apply_along_axis(
    func1d: Callable[..., Any], axis: SupportsIndex, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Tensor:
    """A function of a vector for each vector along an axis. It runs once, as under `vmap`."""
    x = tensor(arr)
    at, rows = axis_in(axis, x.ndim), moveaxis(x, axis, -1)
    results = vmap(lambda row: tensor(func1d(row, *args, **kwargs)))(rows.reshape(-1, rows.shape[-1]))
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return moveaxis(results, range(x.ndim - 1, results.ndim), range(at, at + results.ndim - x.ndim + 1))
