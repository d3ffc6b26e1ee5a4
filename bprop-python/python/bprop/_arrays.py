"""NumPy's arrays and dtypes, as values and attributes.

NumPy is imported only when it is needed, so that a Rust program can run Python bprops where it is not installed.
"""

from __future__ import annotations

import importlib
import math
import operator
import sys
from typing import TYPE_CHECKING, Any

from ._native import Value, max_tensor_bytes

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

NUMPY_NAMES: dict[str, str] = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64", "bool": "bool"}
NUMPY_NAMES |= {"c64": "complex64", "c128": "complex128", "f16": "float16", "bf16": "bfloat16"}
NUMPY_NAMES |= {"u8": "uint8", "i8": "int8"}
FLOATS = frozenset(("f32", "f64", "f16", "bf16"))
COMPLEX = frozenset(("c64", "c128"))
DIFFERENTIABLE: frozenset[str] = FLOATS | COMPLEX
_LONGEST_ATTRIBUTE = 1 << 20
_OWN_NAMES = {numpy_name: own for own, numpy_name in NUMPY_NAMES.items()}


def is_array(item: object) -> bool:
    """Whether this is a NumPy array or scalar, or an array of another library that converts to one."""
    return hasattr(item, "__array__") and not isinstance(item, type)


def to_numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """A dtype in NumPy's terms or ours, as NumPy's in the machine's byte order."""
    import numpy as np

    if isinstance(dtype, str):
        dtype = NUMPY_NAMES.get(dtype, dtype)
        if dtype == "bfloat16":
            return np.dtype(_bfloat16())
    found: np.dtype[Any] = np.dtype(dtype)
    return found if found.isnative else found.newbyteorder("=")


def _bfloat16() -> type[Any]:
    try:
        found: type[Any] = importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise TypeError("NumPy has bfloat16 only with the package ml_dtypes; install it, or cast to float32") from None
    return found


def dtype_name(dtype: Any) -> str:
    """Our name for a dtype, such as "f32"."""
    name = dtype if isinstance(dtype, str) and (dtype in NUMPY_NAMES or dtype in _OWN_NAMES) else None
    name = name or to_numpy_dtype(dtype).name
    if name not in NUMPY_NAMES and name not in _OWN_NAMES:
        raise TypeError(f"the dtype {name} is not supported; use one of {', '.join(_OWN_NAMES)}")
    return _OWN_NAMES.get(name, name)


def from_array(data: Any, dtype: Any = None) -> Value:
    """A copy of an array, a number or nested lists of numbers."""
    if type(data) is float and dtype is None:
        return Value.from_float(data)
    import numpy as np

    if isinstance(data, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("a masked array would lose its mask; pass its `filled()` data")
    array = np.asarray(data, None if dtype is None else to_numpy_dtype(dtype))
    name = _names_by_dtype.get(array.dtype) or _names_by_dtype.setdefault(array.dtype, dtype_name(array.dtype))
    if array.nbytes > max_tensor_bytes():
        raise ValueError(f"an array of shape {array.shape} takes more than the {max_tensor_bytes()} bytes of a tensor")
    if not array.dtype.isnative:
        array = array.astype(NUMPY_NAMES[name], order="C")
    return Value.from_flat(array.ravel().view(np.uint8), name, array.shape)


# Asking a dtype for its name takes longer than copying a small array.
_names_by_dtype: dict[object, str] = {}


def to_array(value: Value) -> NDArray[Any]:
    """A copy of the data."""
    flat, name = value.to_flat(), value.dtype
    return (flat.view(to_numpy_dtype(name)) if name in ("f16", "bf16") else flat).reshape(value.shape)


def _numpy_dtype_classes() -> tuple[type, ...]:
    """What `np.float32` and `np.dtype("float32")` are instances of."""
    return (type, sys.modules["numpy"].dtype) if "numpy" in sys.modules else ()


def to_attribute(name: str, item: Any) -> object:
    """An attribute in terms of None, bools, numbers, strings, tuples and the elements of float arrays."""
    is_dtype = item in _OWN_NAMES if isinstance(item, str) else isinstance(item, _numpy_dtype_classes())
    if is_dtype or (name == "dtype" and item is not None):
        return dtype_name(item)
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, tuple | list | range):
        _require_short(name, len(item[: _LONGEST_ATTRIBUTE + 1]))
        return tuple(to_attribute(name, member) for member in item)
    if is_array(item):
        array = item.__array__()
        _require_short(name, math.prod(max(extent, 1) for extent in array.shape))
        if array.dtype.kind == "f" and not isinstance(item, sys.modules["numpy"].generic):
            return _float_elements(array.tolist())
        return to_attribute(name, array.tolist())
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise TypeError(f"the attribute `{name}` cannot be a {type(item).__name__}")


def _float_elements(item: Any) -> object:
    """Unlike a number such as 3.0, the elements of an array of floats never stand for integers."""
    return tuple(map(_float_elements, item)) if isinstance(item, list) else Value.from_float(float(item))


def _require_short(name: str, length: int) -> None:
    """A range or a view of any length is free, and the tuple of its elements is not."""
    if length > _LONGEST_ATTRIBUTE:
        raise ValueError(f"the attribute `{name}` has more than {_LONGEST_ATTRIBUTE} elements")
