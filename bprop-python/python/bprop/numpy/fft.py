"""The discrete Fourier transforms of the array API standard, and NumPy's two-dimensional ones."""

from collections.abc import Sequence
from typing import Literal

from .._tensor import Tensor
from ._arguments import Axes, axes_in, require_choice
from ._creation import arange, asarray
from ._dtypes import ArrayLike, DType, call, cast, dtype_of, inexact, joined, tensor
from ._elementwise import conj

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm = Literal["backward", "ortho", "forward"] | None
Several = Sequence[int] | None


def _signal(x: ArrayLike) -> Tensor:
    (x,) = inexact(x)
    return cast(x, joined(dtype_of(x), "f32"))


def _over_several(primitive: str, x: ArrayLike, s: Several, axes: Several, norm: Norm) -> Tensor:
    x = _signal(x)
    if s is not None and -1 in s:
        axes = range(-len(s), 0) if axes is None else axes
        s = [x.shape[axis] if length == -1 else length for length, axis in zip(s, axes, strict=True)]
    return call(primitive, x, s, axes, norm)


def _opposite(norm: Norm) -> Norm:
    require_choice("norm", norm, "backward", "ortho", "forward", None)
    return "ortho" if norm == "ortho" else "backward" if norm == "forward" else "forward"


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along one axis, which is first cut or padded to length `n`."""
    return call("FFT", _signal(x), n, axis, norm)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return call("IFFT", _signal(x), n, axis, norm)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first `n // 2 + 1` entries of the transform of a real signal."""
    return call("RFFT", _signal(x), n, axis, norm)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real signal of length `n` whose `rfft` is `x`."""
    return call("IRFFT", _signal(x), n, axis, norm)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform of a Hermitian signal, of which `x` is the first half."""
    return irfft(conj(x), n, axis, _opposite(norm))


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return conj(rfft(x, n, axis, _opposite(norm)))


def fftn(x: ArrayLike, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Tensor:
    """`fft` along several axes, by default all, with the lengths `s`."""
    return _over_several("FFTN", x, s, axes, norm)


def ifftn(x: ArrayLike, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _over_several("IFFTN", x, s, axes, norm)


def rfftn(x: ArrayLike, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Tensor:
    """`rfft` along the last of several axes, and `fft` along the others."""
    return _over_several("RFFTN", x, s, axes, norm)


def irfftn(x: ArrayLike, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`."""
    return _over_several("IRFFTN", x, s, axes, norm)


def fft2(x: ArrayLike, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`fftn` over the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(x: ArrayLike, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ifftn` over the last two axes."""
    return ifftn(x, s, axes, norm)


def rfft2(x: ArrayLike, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`rfftn` over the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(x: ArrayLike, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`irfftn` over the last two axes."""
    return irfftn(x, s, axes, norm)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DType = None, device: str | None = None) -> Tensor:
    """The frequencies of the entries of an `fft` of `n` samples that lie `d` apart."""
    return asarray(ifftshift(arange(-(n // 2), (n + 1) // 2, dtype="f64")) / (n * d), dtype, device=device)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DType = None, device: str | None = None) -> Tensor:
    """The frequencies of the entries of an `rfft`."""
    return asarray(arange(n // 2 + 1, dtype="f64") / (n * d), dtype, device=device)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Tensor:
    """A spectrum with frequency 0 in the middle."""
    return _shifted("FFTShift", tensor(x), axes)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("IFFTShift", tensor(x), axes)


def _shifted(primitive: str, x: Tensor, axes: Axes) -> Tensor:
    return call(primitive, x, found) if (found := axes_in(axes, x.ndim)) else x
