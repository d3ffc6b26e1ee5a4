"""Sums of products."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from .._tensor import Tensor, matrix_product
from ._arguments import Integers, axes_in, axis_in, require_choice
from ._dtypes import FLOAT, ArrayLike, DType, call, cast, dtype_of, kind_of, promoted, tensor, widened
from ._elementwise import conj, multiply
from ._reductions import sum
from ._shapes import atleast_1d, broadcast_shapes, diagonal, flip, moveaxis, permute_dims, ravel, reshape, stack

# The terms that a product of integers holds at once.
_MOST_TERMS = 1 << 22


def _integer_product(a: Tensor, b: Tensor) -> Tensor:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    left, right = widened(a)[..., None], widened(b)[..., None, :, :]
    entries = math.prod(broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
    step = max(1, _MOST_TERMS // max(entries, 1))

    def part(start: int) -> Tensor:
        return sum(left[..., start : start + step, :] * right[..., start : start + step, :], -2)

    total = part(0)
    for start in range(step, a.shape[-1], step):
        total += part(start)
    return cast(total, dtype_of(a))


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The matrix product. Leading axes broadcast, and a vector is a row on the left and a column on the right."""
    a, b = promoted(x1, x2)
    return matrix_product(a, b, None if kind_of(dtype_of(a)) >= FLOAT else _integer_product)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Integers] = 2) -> Tensor:
    """The sum of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    a, b = promoted(x1, x2)
    first, second = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    summed = [axes_in(first, a.ndim), axes_in(second, b.ndim)]
    extents = [a.shape[axis] for axis in summed[0]]
    if extents != [b.shape[axis] for axis in summed[1]]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ on the axes {axes}")
    free = [[axis for axis in range(x.ndim) if axis not in gone] for x, gone in zip((a, b), summed, strict=True)]
    rows, columns = [a.shape[axis] for axis in free[0]], [b.shape[axis] for axis in free[1]]
    a = reshape(permute_dims(a, [*free[0], *summed[0]]), [math.prod(rows), math.prod(extents)])
    b = reshape(permute_dims(b, [*summed[1], *free[1]]), [math.prod(extents), math.prod(columns)])
    return reshape(matmul(a, b), rows + columns)


def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one."""
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum of products over the last axis of each."""
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum of the products of all elements, those of `a` conjugated."""
    return matmul(conj(ravel(a)), ravel(b))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along an axis, those of `x1` conjugated. The other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in promoted(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"the vectors differ in length: {a.shape[-1]} and {b.shape[-1]}")
    return sum(conj(a) * b, -1, dtype_of(a))


def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Each matrix times its vector."""
    return matmul(x1, tensor(x2)[..., None])[..., 0]


def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The conjugate of each vector times its matrix."""
    return matmul(conj(x1)[..., None, :], x2)[..., 0, :]


def outer(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Each element of `a` times each of `b`, as a matrix."""
    return multiply(ravel(a)[:, None], ravel(b))


def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The Kronecker product."""
    return _multilinear(lambda xs: call("Kron", *xs), promoted(a, b))


def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None) -> Tensor:
    """The sum of a diagonal."""
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def cross(a: ArrayLike, b: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of three elements along an axis. The other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in promoted(a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"a cross product takes vectors of 3 elements, not {a.shape[-1]} and {b.shape[-1]}")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axis_in(axis, parts[0].ndim + 1))


def _multilinear(product: Callable[[list[Tensor]], Tensor], xs: list[Tensor]) -> Tensor:
    """A primitive that takes only floats. On integers it runs in float64, as long as that is exact."""
    dtype = dtype_of(xs[0])
    if kind_of(dtype) >= FLOAT:
        return product(xs)
    floats = [cast(x, "f64") for x in xs]
    is_exact = product([abs(x) for x in floats]) < 2.0**53
    result = call("Require", product(floats), is_exact, "a sum of products of integers exceeds 2**53; use `matmul`")
    return cast(cast(result, "i64"), dtype)


def einsum(subscripts: str, /, *operands: ArrayLike, optimize: bool | Literal["greedy", "optimal"] = True) -> Tensor:
    """The sum of products that an equation such as "bij,bjk->bik" describes. The order is always optimised."""
    require_choice("optimize", optimize, True, False, "greedy", "optimal")
    if not isinstance(subscripts, str):
        raise TypeError(f"`subscripts` is a string, not a {type(subscripts).__name__}")
    return _multilinear(lambda xs: call("Einsum", xs, subscripts.replace(" ", "")), promoted(*operands))


def correlate(a: ArrayLike, v: ArrayLike, mode: Literal["valid", "same", "full"] = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    a, v = atleast_1d(a), conj(atleast_1d(v))
    if v.size > a.size:
        return flip(convolve(v, flip(a), mode))
    return convolve(a, flip(v), mode)


def convolve(a: ArrayLike, v: ArrayLike, mode: Literal["full", "same", "valid"] = "full") -> Tensor:
    """The convolution of two vectors."""
    require_choice("mode", mode, "full", "same", "valid")
    signal, taps = sorted(map(atleast_1d, promoted(tensor(a), tensor(v))), key=len, reverse=True)
    if signal.ndim != 1 or taps.ndim != 1 or not taps.size:
        raise ValueError(f"a convolution takes two vectors with elements, not shapes {signal.shape} and {taps.shape}")
    sides = {"full": [taps.size - 1] * 2, "same": [taps.size // 2, (taps.size - 1) // 2], "valid": [0, 0]}[mode]
    rows = [signal[None, None], flip(taps)[None, None]]
    return _multilinear(lambda xs: call("Convolution", *xs, padding=sides), rows)[0, 0]
