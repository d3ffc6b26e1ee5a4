"""The linear algebra of the array API standard, with NumPy's `norm`, `lstsq` and others. Leading axes are a batch."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._tensor import Tensor
from . import _products, _reductions, _shapes
from ._arguments import Axes, axes_in, require_choice
from ._creation import eye
from ._dtypes import ArrayLike, DType, call, call_many, cast, dtype_of, finfo, inexact, is_complex, tensor
from ._elementwise import conj, log, sign, where
from ._products import cross, matmul, tensordot, vecdot
from ._shapes import broadcast_shapes, broadcast_to, expand_dims, matrix_transpose, moveaxis

__all__ = [
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

Order = float | Literal["fro", "nuc"]


class Eigensystem(NamedTuple):
    """What `eig` and `eigh` give."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QR(NamedTuple):
    """What `qr` gives."""

    Q: Tensor
    R: Tensor


class Slogdet(NamedTuple):
    """What `slogdet` gives."""

    sign: Tensor
    logabsdet: Tensor


class SVD(NamedTuple):
    """What `svd` gives."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _adjoint(x: Tensor) -> Tensor:
    return conj(matrix_transpose(x))


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The triangular factor of the Hermitian part of `x`, which must be positive definite."""
    return call("Cholesky", *inexact(x), upper)


def det(x: ArrayLike, /) -> Tensor:
    """The determinant."""
    return call("MatrixDeterminant", *inexact(x))


def slogdet(x: ArrayLike, /) -> Slogdet:
    """The sign of the determinant, and the logarithm of its magnitude."""
    (x,) = inexact(x)
    if not is_complex(x):
        return Slogdet(*call_many("LogMatrixDeterminant", x))
    # With its singular values at a geometric mean of 1, the determinant cannot overflow.
    size = _reductions.sum(log(svdvals(x)), -1)
    unit = call("StopGradient", call("Exp", where(size > -math.inf, size, 0) / max(x.shape[-1], 1)))
    return Slogdet(sign(det(x / unit[..., None, None])), size)


def inv(x: ArrayLike, /) -> Tensor:
    """The inverse. A singular matrix is an error."""
    return call("MatrixInverse", *inexact(x))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The `y` with `x1 @ y == x2`, for one vector or for matrices."""
    a, b = inexact(x1, x2)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return call("MatrixSolve", *(broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)))


def eigh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> Eigensystem:
    """The ascending eigenvalues and the eigenvectors of the Hermitian matrix that one triangle defines."""
    require_choice("UPLO", UPLO, "L", "U")
    return Eigensystem(*call_many("Eigh", *inexact(x), True, UPLO == "L"))


def eigvalsh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    require_choice("UPLO", UPLO, "L", "U")
    return call_many("Eigh", *inexact(x), False, UPLO == "L")[0]


def eig(x: ArrayLike, /) -> Eigensystem:
    """The eigenvalues and the eigenvectors of any square matrix, which are always complex."""
    return Eigensystem(*call_many("Eig", *inexact(x), True))


def eigvals(x: ArrayLike, /) -> Tensor:
    """The eigenvalues of `eig`."""
    return call_many("Eig", *inexact(x), False)[0]


def qr(x: ArrayLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """`Q` with orthonormal columns and the upper triangular `R`, whose diagonal is not negative."""
    require_choice("mode", mode, "reduced", "complete", "r")
    factors = QR(*call_many("Qr", *inexact(x), mode == "complete"))
    return factors.R if mode == "r" else factors


def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U`, `S` and `Vh`, with `U @ diag(S) @ Vh == x`. Without `compute_uv`, only `S`."""
    if not compute_uv:
        return svdvals(x)
    s, u, v = call_many("Svd", *inexact(x), full_matrices)
    return SVD(u, s, _adjoint(v))


def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values, the largest first."""
    return call_many("Svd", *inexact(x), False, False)[0]


def _counts(x: Tensor, values: Tensor, rtol: ArrayLike | None) -> Tensor:
    """Whether each singular value is above the tolerance."""
    share = max(x.shape[-2:]) * finfo(x).eps if rtol is None else cast(tensor(rtol), dtype_of(values))[..., None]
    return values > values[..., :1] * share


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Tensor:
    """The number of singular values above `rtol` times the largest."""
    (x,) = inexact(x)
    return _reductions.sum(_counts(x, svdvals(x), rtol), -1)


def pinv(x: ArrayLike, /, rcond: ArrayLike | None = None, *, rtol: ArrayLike | None = None) -> Tensor:
    """The pseudoinverse, in which a singular value up to `rtol` (or `rcond`) times the largest counts as 0."""
    if rcond is not None and rtol is not None:
        raise ValueError("`rcond` and `rtol` mean the same; pass one of them")
    (x,), rtol = inexact(x), rtol if rcond is None else rcond
    if not is_complex(x) and (rtol is None or isinstance(rtol, float)):
        return call("Pinv", x, rtol)
    u, s, vh = svd(x, full_matrices=False)
    counts = _counts(x, s, rtol)
    return _adjoint(vh) @ (where(counts, 1 / where(counts, s, 1), 0)[..., None] * _adjoint(u))


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest solution with the least squared error, that error, the rank of `a` and its singular values.

    The error is always given, also where NumPy leaves it empty.
    """
    a, b = inexact(a, b)
    solution, values = pinv(a, rcond) @ b, svdvals(a)
    errors = _reductions.sum(abs(a @ solution - b) ** 2, 0, keepdims=b.ndim == 1)
    return solution, errors, _reductions.sum(_counts(a, values, rcond), -1), values


def matrix_power(x: ArrayLike, n: int, /) -> Tensor:
    """A square matrix to a whole power."""
    x = tensor(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"matrix_power takes square matrices, not shape {x.shape}")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    half = matrix_power(x @ x, n // 2)
    return half @ x if n % 2 else half


def multi_dot(arrays: Sequence[ArrayLike]) -> Tensor:
    """The product of several matrices, from the left."""
    return functools.reduce(matmul, arrays[1:], tensor(arrays[0]))


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """One diagonal of each matrix."""
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DType = None) -> Tensor:
    """The sum of one diagonal of each matrix."""
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Each element of one vector times each of another."""
    if _shapes.ndim(x1) != 1 or _shapes.ndim(x2) != 1:
        raise ValueError(f"outer takes two vectors, not shapes {_shapes.shape(x1)} and {_shapes.shape(x2)}")
    return _products.outer(x1, x2)


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The norm of order `ord` over some axes, by default all. The gradient of the Euclidean norm at 0 is 0."""
    (x,) = inexact(x)
    sizes, axes = abs(x), axes_in(axis, x.ndim)
    if isinstance(ord, str):
        raise ValueError(f"`ord` of a vector is a number, not {ord!r}")
    if ord == 2 and axes:
        return call("LpNorm", sizes if is_complex(x) else x, axes, 2, bool(keepdims), 0.0)
    if math.isinf(ord):
        return (_reductions.max if ord > 0 else _reductions.min)(sizes, axes, keepdims=keepdims)
    if ord in (0, 1):
        return _reductions.sum(sizes if ord else sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    return _reductions.sum(sizes**ord, axes, keepdims=keepdims) ** (1 / ord)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of each matrix: "fro", "nuc", or that of order 1, 2 or inf, or their negatives."""
    (x,) = inexact(x)
    if ord == "fro":
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = _reductions.sum(svdvals(x), -1)
    elif not isinstance(ord, str) and abs(ord) in (1, 2, math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else _reductions.sum(abs(x), -2 if abs(ord) == 1 else -1)
        result = (_reductions.max if ord > 0 else _reductions.min)(sizes, -1)
    else:
        raise ValueError(f"a matrix has no norm of `ord` {ord!r}")
    return result[..., None, None] if keepdims else result


def norm(x: ArrayLike, ord: Order | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` over one axis, or `matrix_norm` over two. Without `ord`, the Euclidean norm of the elements."""
    x = tensor(x)
    axes = axes_in(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise ValueError(f"a norm of `ord` {ord!r} is over one axis or two, not {len(axes)}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result


def cond(x: ArrayLike, p: Order = 2) -> Tensor:
    """The condition number in a matrix norm."""
    if p == 2:
        values = svdvals(x)
        return values[..., 0] / values[..., -1]
    return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
