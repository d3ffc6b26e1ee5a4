"""Dtypes, and the rules by which operands of different ones meet. Inside, a dtype is its short name, such as "f32"."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike as _NumPyLike
from numpy.typing import DTypeLike

from .._arrays import dtype_name, from_array, is_array, to_numpy_dtype
from .._tensor import Number, Tensor, built_in, wrap

ArrayLike: TypeAlias = Tensor | _NumPyLike
DType: TypeAlias = DTypeLike | None

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
# The kind of each dtype, and the bits of the narrowest float that NumPy takes to hold it.
_TABLE = {
    "bool": (BOOL, 0),
    "u8": (INTEGER, 16),
    "i8": (INTEGER, 16),
    "i32": (INTEGER, 63),
    "i64": (INTEGER, 64),
    "f16": (FLOAT, 16),
    "bf16": (FLOAT, 16),
    "f32": (FLOAT, 32),
    "f64": (FLOAT, 64),
    "c64": (COMPLEX, 32),
    "c128": (COMPLEX, 64),
}
_OF_NUMBERS = {bool: "bool", int: "i64", float: "f64", complex: "c128"}
# These are data. Arithmetic on them runs in int32.
_STORAGE = ("bool", "u8", "i8")


def kind_of(dtype: str) -> int:
    return _TABLE[dtype][0]


def names_of(*kinds: int) -> list[str]:
    return [name for name in _TABLE if kind_of(name) in kinds]


def dtype_of(x: Tensor) -> str:
    return x._value.dtype


def is_complex(x: Tensor) -> bool:
    return kind_of(dtype_of(x)) == COMPLEX


@functools.cache
def joined(a: str, b: str) -> str:
    """The dtype of an operation on arrays of these two."""
    (low, low_bits), (high, high_bits) = sorted([_TABLE[a], _TABLE[b]])
    if a == b or (low_bits <= high_bits and (low, low_bits) != (high, high_bits)):
        return max(a, b, key=_TABLE.__getitem__)
    if high == INTEGER:
        return "i32"
    return [name for name in names_of(high) if _TABLE[name][1] >= max(low_bits, 32)][0]  # noqa: RUF015


def _with_number(dtype: str, number: str) -> str:
    """A Python number has a kind but no width."""
    if kind_of(number) <= kind_of(dtype):
        return dtype
    return joined(dtype, "c64") if kind_of(dtype) == FLOAT else number


def _number_dtype(item: object) -> str | None:
    return dtype_of(item) if type(item) is Number else _OF_NUMBERS.get(type(item))


def _common(dtypes: list[str], numbers: list[str]) -> str:
    if not dtypes:
        return functools.reduce(joined, numbers)
    return functools.reduce(_with_number, numbers, functools.reduce(joined, dtypes))


def call(name: str, *arguments: Any, **attributes: Any) -> Tensor:
    """Apply a built-in primitive that has one output."""
    result: Tensor = built_in(name).apply(arguments, attributes)
    return result


def call_many(name: str, *arguments: Any, **attributes: Any) -> tuple[Tensor, ...]:
    results: tuple[Tensor, ...] = built_in(name).apply(arguments, attributes)
    return results


def tensor(x: ArrayLike) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if dtype_of(x) == dtype else call("Cast", wrap(x._value), dtype)


def promoted(*operands: ArrayLike) -> list[Tensor]:
    """The operands in their common dtype. What is computed from numbers alone stays a `Number`, if one of them is."""
    items = [item if type(item) in _OF_NUMBERS else tensor(item) for item in operands]
    dtypes = [dtype_of(item) for item in items if isinstance(item, Tensor) and type(item) is not Number]
    dtype = _common(dtypes, [number for number in map(_number_dtype, items) if number])
    values = [cast(item, dtype)._value if isinstance(item, Tensor) else from_array(item, dtype) for item in items]
    return [wrap(value, Number if not dtypes and Number in map(type, items) else Tensor) for value in values]


def inexact(*operands: ArrayLike) -> list[Tensor]:
    """`promoted`, with integers and bools as float64."""
    xs = promoted(*operands)
    return xs if kind_of(dtype_of(xs[0])) >= FLOAT else [wrap(cast(x, "f64")._value, _class_of(x)) for x in xs]


def _class_of(x: Tensor) -> type[Tensor]:
    return Number if type(x) is Number else Tensor


def widened(x: Tensor) -> Tensor:
    """`x` in a dtype that the primitives compute in."""
    return cast(x, "i32") if dtype_of(x) in _STORAGE else x


def computed(name: str, *xs: Tensor, **attributes: Any) -> Tensor:
    """A primitive on tensors of one dtype, which the result has too."""
    return cast(call(name, *map(widened, xs), **attributes), dtype_of(xs[0]))


def real_dtype(dtype: str) -> str:
    return {"c64": "f32", "c128": "f64"}.get(dtype, dtype)


def require_cpu(device: object) -> None:
    if device is not None and device != "cpu":
        raise ValueError(f"`device` must be 'cpu' or None, not {device!r}")


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """The elements in another dtype. A tensor never changes, so a copy cannot be told from the tensor itself."""
    require_cpu(device)
    x, name = tensor(x), dtype_name(dtype)
    return call("NotEqual", x, 0) if name == "bool" and is_complex(x) else cast(x, name)


def _dtype_in(item: Any) -> str:
    return dtype_name(item.dtype if is_array(item) else item)


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> np.dtype[Any]:
    """The dtype of an operation on these arrays, dtypes and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one array or dtype")
    dtypes = [_dtype_in(item) for item in arrays_and_dtypes if not _number_dtype(item)]
    return to_numpy_dtype(_common(dtypes, [number for number in map(_number_dtype, arrays_and_dtypes) if number]))


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> np.dtype[Any]:
    """The dtype of an operation on arrays of these two."""
    return result_type(type1, type2)


def can_cast(from_: ArrayLike | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion leads from the one dtype to the other."""
    return joined(_dtype_in(from_), dtype_name(to)) == dtype_name(to)


_KINDS = {
    "bool": ["bool"],
    "signed integer": ["i8", "i32", "i64"],
    "unsigned integer": ["u8"],
    "integral": names_of(INTEGER),
    "real floating": names_of(FLOAT),
    "complex floating": names_of(COMPLEX),
    "numeric": names_of(INTEGER, FLOAT, COMPLEX),
}


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether a dtype is another, or of a kind such as "integral" or "real floating", or any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return to_numpy_dtype(dtype) == to_numpy_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"`kind` is a dtype or one of {list(_KINDS)}, not {kind!r}")
    return dtype_name(dtype) in _KINDS[kind]


class FloatInfo(NamedTuple):
    """What `finfo` gives."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: np.dtype[Any]


def finfo(type: ArrayLike | DTypeLike, /) -> FloatInfo:
    """The limits of a dtype of floats, or of the parts of a complex one."""
    name = real_dtype(_dtype_in(type))
    dtype = to_numpy_dtype(name)
    if name == "bf16":
        eps, largest, smallest = 2.0**-7, (2 - 2.0**-7) * 2.0**127, 2.0**-126
    else:
        eps, largest, smallest = (float(getattr(np.finfo(dtype), key)) for key in ("eps", "max", "smallest_normal"))
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, smallest, smallest, dtype)


def iinfo(type: ArrayLike | DTypeLike, /) -> np.iinfo[Any]:
    """The limits of a dtype of integers."""
    return np.iinfo(to_numpy_dtype(_dtype_in(type)))


class NamespaceInfo:
    """What the array API standard lets a library ask of this namespace."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> list[str]:
        return ["cpu"]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, np.dtype[Any]]:
        require_cpu(device)
        names = {"real floating": "f64", "complex floating": "c128", "integral": "i64", "indexing": "i64"}
        return {kind: to_numpy_dtype(name) for kind, name in names.items()}

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, Any]:
        require_cpu(device)
        standard = [to_numpy_dtype(name) for name in _TABLE if name not in ("f16", "bf16")]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The capabilities, devices and dtypes of this namespace."""
    return NamespaceInfo()
