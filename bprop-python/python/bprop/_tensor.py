"""Tensors, and calls of primitives on them."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ._arrays import COMPLEX, DIFFERENTIABLE, FLOATS, NUMPY_NAMES, from_array, to_array, to_attribute, to_numpy_dtype
from ._native import Declaration, Value, copy_to_capsule, exact, share_in_capsule

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Axes = int | Sequence[int] | None

_LARGEST_INDEX = 2**62
DLPACK_CPU = (1, 0)


def _operators(name: str) -> tuple[Callable[[Tensor, Any], Tensor], Callable[[Tensor, Any], Tensor]]:
    """The method behind a binary operator, and its reflection."""

    def direct(self: Tensor, other: Any) -> Tensor:
        return call(name, self, other) if _is_operand(other) else NotImplemented

    def reflected(self: Tensor, other: Any) -> Tensor:
        return call(name, other, self) if _is_operand(other) else NotImplemented

    return direct, reflected


_power, _reflected_power = _operators("Pow")


def _is_operand(item: object) -> bool:
    return isinstance(item, Tensor | float | int | complex | list | tuple) or hasattr(item, "__array__")


class Tensor:
    """An immutable array of floats of 16 to 64 bits, complex numbers, int32, int64, uint8, int8 or bool.

    `Tensor(data, dtype=None)` copies an array, a number or nested lists. In a bprop and under `jit`, a tensor has a
    shape and a dtype but no data.
    """

    __slots__ = ("_value",)
    _value: Value

    def __init__(self, data: Any, dtype: Any = None) -> None:
        if isinstance(data, Tensor):
            self._value = (data if dtype is None else data.astype(dtype))._value
        else:
            self._value = from_array(data, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return tuple(self._value.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy's."""
        return to_numpy_dtype(self._value.dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._value.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._value.shape)

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return call("Transpose", self, range(self.ndim - 1, -1, -1))

    def numpy(self) -> NDArray[Any]:
        """A copy of the data, through which no gradient flows."""
        return to_array(self._value)

    def item(self) -> Any:
        """The one element as a Python number, through which no gradient flows."""
        return self.numpy().item()

    def tolist(self) -> Any:
        """The elements as nested lists, through which no gradient flows."""
        return self.numpy().tolist()

    def astype(self, dtype: Any) -> Tensor:
        """The elements in another dtype."""
        return call("Cast", self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The elements under another shape, in which one extent may be -1."""
        return call("Reshape", self, shape[0] if len(shape) == 1 else shape)

    def sum(self, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: None = None) -> Tensor:
        """The sum over some axes, or all. `dtype` and `out` are what `np.sum` passes."""
        return self._reduced("ReduceSum", axis, keepdims, dtype, out)

    def mean(self, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: None = None) -> Tensor:
        """The mean over some axes, or all. `dtype` and `out` are what `np.mean` passes."""
        return self._reduced("ReduceMean", axis, keepdims, dtype, out)

    def _reduced(self, name: str, axis: Axes, keepdims: bool, dtype: Any, out: object) -> Tensor:
        if out is not None:
            raise TypeError("a tensor cannot be reduced into `out`")
        x = self if dtype is None else self.astype(dtype)
        # No axes mean all of them to the primitive, and none to NumPy.
        if isinstance(axis, Sequence) and not axis:
            return x
        axis = () if axis is None else axis
        result = call(name, x, axis, keepdims)
        if dtype is None and result._value.known_dtype == "i32":
            wide = call(name, x.astype("i64"), axis, keepdims)
            return wrap(exact(result._value, wide._value, f"in a {name} of int32; pass `dtype=np.int64`"))
        return result

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("Div")
    __floordiv__, __rfloordiv__ = _operators("FloorDiv")
    __mod__, __rmod__ = _operators("FloorMod")
    __and__, __rand__ = _operators("LogicalAnd")
    __or__, __ror__ = _operators("LogicalOr")
    __lt__, __gt__ = _operators("Less")
    __le__, __ge__ = _operators("LessEqual")
    __eq__ = _operators("Equal")[0]  # type: ignore[assignment]
    __ne__ = _operators("NotEqual")[0]  # type: ignore[assignment]

    # A power of integers can be a fraction. With the number as a float, that is an error and not 0.

    def __pow__(self, other: Any) -> Tensor:
        return _power(self, float(other) if type(other) is int and other < 0 else other)

    def __rpow__(self, other: Any) -> Tensor:
        if type(other) is int and abs(other) <= 2**53 and self._value.known_dtype in ("i32", "i64"):
            return wrap(call("Pow", float(other), wrap(self._value))._value, Number if type(self) is Number else Tensor)
        return _reflected_power(self, other)

    def __neg__(self) -> Tensor:
        return call("Neg", self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return call("Abs", self)

    def __invert__(self) -> Tensor:
        return call("LogicalNot", self)

    def __matmul__(self, other: Any) -> Tensor:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return _matmul(other, self)

    def __getitem__(self, index: Any) -> Tensor:
        """NumPy's basic indexing: integers, slices, None and `...`."""
        entries = [_index_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
        masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
        for position, (_, flags) in enumerate(entries):
            for flag in flags:
                masks[flag] |= 1 << position
        begin, end, strides = ([bounds[part] for bounds, _ in entries] for part in range(3))
        try:
            return call("StridedSlice", self, begin, end, strides, **masks)
        except ValueError as error:
            raise (error if 0 in strides else IndexError(f"cannot index shape {self.shape}: {error}")) from None

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim:
            raise TypeError(f"a tensor of shape {self.shape} is not an index")
        return operator.index(self.item())

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __complex__(self) -> complex:
        return complex(self.__array__().item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor cannot become an array without a copy")
        array = self.numpy()
        if self._value.is_transformed:
            raise TypeError(
                "converting a tensor that is being differentiated would lose its gradient; compute with `bprop.ops`,"
                " or read the data on purpose with `.numpy()` or `.item()`"
            )
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A copy of the data, which the consumer may write to. With `copy=False` it is the data itself, read-only."""
        if self._value.is_transformed:
            raise BufferError("exporting a tensor that is traced or being differentiated would lose its gradient")
        if stream is not None or dl_device not in (None, DLPACK_CPU):
            raise BufferError("a tensor is on the CPU, which has no streams, and cannot move")
        is_versioned = max_version is not None and max_version[0] >= 1
        if copy is not False:
            return copy_to_capsule(self._value, is_versioned)
        # PyTorch takes a read-only tensor, and lets anyone write to it.
        if not is_versioned or sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            raise BufferError("this consumer cannot keep a tensor's memory read-only; allow a copy")
        return share_in_capsule(self._value)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """Keep `array * tensor` a tensor. Any other function of NumPy's gets the data, if that loses no gradient."""
        if method == "__call__" and not options:
            if ufunc.__name__ == "matmul":
                return _matmul(*inputs)
            if ufunc.__name__ in _OPERATOR_UFUNCS:
                return call(_OPERATOR_UFUNCS[ufunc.__name__], *inputs)
        if any(isinstance(out, Tensor) for out in options.get("out", inputs[:1] if method == "at" else ())):
            raise TypeError("a tensor cannot be written to")
        options = {name: _plain(option) for name, option in options.items()}
        return getattr(ufunc, method)(*map(_plain, inputs), **options)

    def __reduce__(self) -> tuple[type[Tensor], tuple[NDArray[Any]]]:
        return Tensor, (self.__array__(),)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        try:
            about = f"shape={self.shape}, dtype={NUMPY_NAMES[self._value.dtype]}"
            data = self.numpy()
        except (ValueError, TypeError, RuntimeError, ImportError):
            return f"Tensor({self._value!r})"
        import numpy as np

        return f"Tensor({np.array2string(data, separator=', ', prefix='Tensor(')}, {about})"


class Number(Tensor):
    """A Python number that control flow has made a tensor, or what was computed from such numbers alone.

    Like a number, it takes the dtype of the tensors that it meets.
    """

    __slots__ = ()


_OPERATOR_UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "FloorDiv",
    "remainder": "FloorMod",
    "power": "Pow",
    "bitwise_and": "LogicalAnd",
    "bitwise_or": "LogicalOr",
    "less": "Less",
    "less_equal": "LessEqual",
    "greater": "Greater",
    "greater_equal": "GreaterEqual",
    "equal": "Equal",
    "not_equal": "NotEqual",
}


def _plain(item: Any) -> Any:
    return item.__array__() if isinstance(item, Tensor) else item


def _index_entry(entry: Any) -> tuple[tuple[int, int, int], list[str]]:
    """The start, stop and step of one entry of an index, and the masks in which it has a bit."""

    def clamped(bound: Any, absent: int) -> int:
        return absent if bound is None else max(-_LARGEST_INDEX, min(operator.index(bound), _LARGEST_INDEX))

    if entry is None or entry is Ellipsis:
        return (0, 0, 1), ["new_axis_mask" if entry is None else "ellipsis_mask"]
    if isinstance(entry, slice):
        masks = [mask for mask, bound in (("begin_mask", entry.start), ("end_mask", entry.stop)) if bound is None]
        return (clamped(entry.start, 0), clamped(entry.stop, 0), clamped(entry.step, 1)), masks
    is_traced = isinstance(entry, Tensor) and entry._value.is_transformed
    if is_traced or isinstance(entry, bool) or not hasattr(entry, "__index__") or getattr(entry, "shape", ()) != ():
        raise TypeError("an index holds constant integers, slices, None and `...`; use `ops.Gather` for others")
    return (clamped(entry, 0), 0, 1), ["shrink_axis_mask"]


def _matmul(a: Any, b: Any) -> Tensor:
    """NumPy's `@`: a vector is a row on the left and a column on the right, and leading axes broadcast."""
    a, b = (side if isinstance(side, Tensor) else Tensor(side) for side in (a, b))
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"`@` needs at least one axis on each side, not shapes {a.shape} and {b.shape}")
    if a.ndim == 1:
        return _matmul(a[None], b)[(0,) if b.ndim == 1 else (..., 0, slice(None))]
    if b.ndim == 1:
        return _matmul(a, b[:, None])[..., 0]
    return call("MatMul" if a.ndim == b.ndim == 2 else "BatchMatMul", a, b)


def wrap(value: Value, kind: type[Tensor] = Tensor) -> Tensor:
    """A tensor around a native value."""
    tensor = object.__new__(kind)
    tensor._value = value
    return tensor


def is_number(item: object) -> bool:
    """Whether this is a Python number, which has no dtype of its own."""
    return type(item) in (float, int, bool)


def converted(number: Tensor, dtype: str | None) -> Value:
    """The value of a `Number` in `dtype`, if it fits that."""
    own = number._value.dtype
    fits = (
        dtype is not None
        and dtype != own
        and (dtype[0] == own[0] or dtype in (COMPLEX if own in COMPLEX else DIFFERENTIABLE))
    )
    return call("Cast", wrap(number._value), dtype)._value if fits else number._value


def unwrap(item: Any, like: Value | None = None) -> Value:
    """The native value of a tensor, an array or a number. A number takes the dtype of `like`, if it fits that."""
    if isinstance(item, Tensor):
        return converted(item, like.known_dtype) if like is not None and type(item) is Number else item._value
    if like is not None and is_number(item) and like.dtype in DIFFERENTIABLE:
        return converted(wrap(Value.from_float(item)), like.dtype)
    return from_array(item, like.dtype if like is not None and type(item) is int and like.dtype[0] in "iu" else None)


class Primitive:
    """Calls one primitive with Python's arguments."""

    def __init__(self, name: str, declaration: Declaration | None = None) -> None:
        self.name = name
        self.declaration = declaration or Declaration(name)
        self.inputs = self.declaration.inputs
        self.attribute_names = [attribute for attribute, _ in self.declaration.attributes]
        self.has_one_output = self.declaration.has_one_output
        self.value_inputs = self.declaration.value_inputs
        self.takes_one_tuple = [is_tuple for _, _, is_tuple in self.inputs] == [True]

    def apply(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """The arguments are the inputs, and then attributes in their declared order."""
        inputs, constants = arguments[: len(self.inputs)], arguments[len(self.inputs) :]
        if keywords:
            inputs = [*inputs, *(keywords.pop(name, None) for name, _, _ in self.inputs[len(inputs) :])]
        if len(constants) > len(self.attribute_names):
            raise TypeError(f"{self.name}: too many arguments for {self.declaration}")
        if constants and self.name in _MINDSPORE_ORDERS and _is_in_mindspore_order(self.name, arguments):
            order = f"MindSpore's order, ({_MINDSPORE_ORDERS[self.name]})"
            raise TypeError(f"{self.name}: the arguments seem to be in {order}; here it is {self.declaration}")
        if self.takes_one_tuple and inputs and _has_rows(inputs[0]):
            advice = "pass `tuple(x)` for its rows, or `(x,)` for itself"
            warnings.warn(
                f"{self.name}: a lone tensor counts as a tuple of one, unlike in NumPy; {advice}", stacklevel=3
            )
        native: list[object] | None
        try:
            native = [native_input(item, is_tuple) for item, (_, _, is_tuple) in zip(inputs, self.inputs, strict=False)]
            native += map(_constant, self.attribute_names, constants)
            attributes = [(name, to_attribute(name, item)) for name, item in keywords.items()]
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        except _MetNumber:
            native = None
        if native is None:
            return self._apply_to_numbers(inputs, constants, keywords)
        results = self.declaration.call(native, attributes)
        return wrap(results[0]) if self.has_one_output else tuple(map(wrap, results))

    def _apply_to_numbers(self, inputs: Sequence[Any], constants: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Give each `Number` among the inputs a dtype. Where no tensor lends one, the results are numbers too."""
        inputs = [wrap(from_array(item), Number) if type(item) is complex else item for item in inputs]
        pairs = list(zip(inputs, self.value_inputs, strict=False))
        operands = [x for item, is_value in pairs if is_value for x in _members(item) if x is not None]
        own = sorted((x._value.dtype for x in operands if isinstance(x, Number)), reverse=True)
        lent = [unwrap(x).known_dtype for x in operands if not (is_number(x) or isinstance(x, Number))]
        lent = [dtype for dtype in lent if dtype != "bool"]
        wanted = ["f64"] if not lent and (self.name == "Div" or float in map(type, operands)) else []
        # A float comes before an integer, a tensor's before a number's, and the wider of two numbers' first.
        dtype = next(iter([dtype for dtype in (*lent, *own, *wanted) if dtype in DIFFERENTIABLE] + lent), None)

        def typed(item: Any, is_value: bool) -> Any:
            if isinstance(item, Number):
                return wrap(converted(item, dtype) if is_value or item._value.dtype in FLOATS else item._value)
            return [typed(member, is_value) for member in item] if _holds_number(item) else item

        result = self.apply([*(typed(*pair) for pair in pairs), *constants], keywords)
        stays = own and not lent and self.has_one_output and "dtype" not in self.attribute_names
        return wrap(result._value, Number) if stays and result._value.known_dtype in (dtype, *own) else result


def _holds_number(item: Any) -> bool:
    return isinstance(item, tuple | list) and Number in map(type, item)


def _members(item: Any) -> Sequence[Any]:
    members: Sequence[Any] = item if isinstance(item, tuple | list) else [item]
    return members


class _MetNumber(Exception):
    """Leaves the usual path of a call, which then need not look for a `Number`."""


def _has_rows(item: Any) -> bool:
    try:
        return bool(getattr(item, "ndim", 0))
    except ValueError:
        return False


# A call in any other order of MindSpore's fails by its dtypes or shapes. These two would pass, on integers.
_MINDSPORE_ORDERS = {"IndexFill": "x, dim, index, value", "OneHot": "indices, depth, on_value, off_value"}


def _is_in_mindspore_order(name: str, arguments: Sequence[Any]) -> bool:
    """Whether the second argument looks more like the integer attribute than the fourth, which is in its place."""
    second, fourth = arguments[1], arguments[3]
    if isinstance(second, numbers.Integral) and not isinstance(fourth, numbers.Integral):
        return True
    return name == "OneHot" and not fourth


def native_input(item: Any, is_tuple: bool) -> object:
    if type(item) is Tensor:
        return item._value
    if isinstance(item, Number) or type(item) is complex or (is_tuple and _holds_number(item)):
        raise _MetNumber
    if isinstance(item, Tensor):
        return item._value
    if item is None or isinstance(item, float | int):
        return item
    if is_tuple and isinstance(item, tuple | list):
        like = next((unwrap(member) for member in item if not is_number(member)), None)
        return [unwrap(member, like) for member in item]
    return int(item) if isinstance(item, numbers.Integral) else from_array(item)


def _constant(name: str, item: Any) -> object:
    """A tensor in the place of an attribute goes to the pass that turns constant inputs into attributes."""
    return item._value if isinstance(item, Tensor) else to_attribute(name, item)


primitive = functools.cache(Primitive)


def call(name: str, *arguments: Any, **keywords: Any) -> Tensor:
    """Apply a primitive that has one output."""
    result: Tensor = primitive(name).apply(arguments, keywords)
    return result
