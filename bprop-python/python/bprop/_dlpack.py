"""Tensors from other libraries' arrays, by DLPack."""

import sys
from typing import Any

from ._native import from_capsule
from ._tensor import DLPACK_CPU, Tensor, wrap


def from_dlpack(x: Any, /, *, copy: bool | None = None) -> Tensor:
    """A tensor with the data of any array on the CPU that has `__dlpack__`.

    A tensor never changes, so it shares memory only with an array that never does, which is one of JAX's. Any other is
    copied, and with `copy=False` is a `BufferError`. `copy=True` always copies.
    """
    if isinstance(x, Tensor) and (not copy or x._value.is_transformed):
        return x
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: a {type(x).__name__} has no `__dlpack__`")
    device, _ = x.__dlpack_device__()
    if device != DLPACK_CPU[0]:
        raise BufferError(f"from_dlpack: the array is on a device of type {device!r}, and bprop runs on the CPU")
    try:
        capsule = x.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = x.__dlpack__()
    return wrap(from_capsule(capsule, isinstance(x, getattr(sys.modules.get("jax"), "Array", ())), copy))
