"""Tensors, and calls of primitives on them."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._arrays import COMPLEX, DIFFERENTIABLE, FLOATS, NUMPY_NAMES, from_array, to_array, to_attribute, to_numpy_dtype
from ._methods import Methods, module
from ._native import Declaration, Shortcut, Value, copy_to_capsule, exact, set_tensor_class, share_in_capsule, slicing

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Axes = int | Sequence[int] | None
Operator = Callable[[Any, Any], "Tensor"]

DLPACK_CPU = (1, 0)
_INEXACT = tuple(DIFFERENTIABLE)
_NUMBERS = (*_INEXACT, "i32", "i64")

# What stands behind the operators that always give a tensor, by the names of NumPy's ufuncs.
OPERATORS: dict[str, Operator] = {}


class GradientWouldBeLost(TypeError):
    """A tensor that is being differentiated was to become an array."""


class TracedHasNoData(RuntimeError):
    """A traced tensor was to become an array."""


def shortcut(name: str, dtypes: Sequence[str]) -> Shortcut:
    """Calls a built-in primitive quickly where the operands share one of these dtypes, and otherwise gives None."""
    return Shortcut(Declaration.built_in(name), dtypes)


def _operators(ufunc: str, name: str | None = None, dtypes: Sequence[str] = _NUMBERS) -> tuple[Operator, Operator]:
    """The method behind a binary operator, and its reflection.

    Operands that the primitive `name` takes as they are go to it. `bprop.numpy` promotes all others.
    """
    quickly = shortcut(name or "Add", dtypes if name else ())

    def general(a: Any, b: Any) -> Tensor:
        x, y = _operand(a), _operand(b)
        if name and _fit(x, y, dtypes):
            return call(name, x if isinstance(x, Tensor) else a, y if isinstance(y, Tensor) else b)
        result: Tensor = getattr(module("numpy"), ufunc)(x, y)
        return result

    def direct(self: Any, other: Any) -> Tensor:
        if (result := quickly(self, other)) is not None:
            return result
        return general(self, other) if _is_operand(other) else NotImplemented

    def reflected(self: Any, other: Any) -> Tensor:
        if (result := quickly(other, self)) is not None:
            return result
        return general(other, self) if _is_operand(other) else NotImplemented

    if name:
        OPERATORS[ufunc] = general
    return direct, reflected


def _is_operand(item: object) -> bool:
    return isinstance(item, Tensor | float | int | complex | list | tuple) or hasattr(item, "__array__")


def _operand(item: Any) -> Any:
    """A tensor or a Python number. NumPy's integers and its float64 count as numbers."""
    if isinstance(item, Tensor | int) or type(item) is complex:
        return item
    if isinstance(item, float):
        return float(item)
    return int(item) if isinstance(item, numbers.Integral) else Tensor(item)


def _fit(a: Any, b: Any, dtypes: Sequence[str]) -> bool:
    """Whether the tensors among two operands share one of these dtypes, which the numbers among them can take."""
    own = {x._value.known_dtype for x in (a, b) if isinstance(x, Tensor) and type(x) is not Number}
    if None in own:
        return True
    dtype = own.pop() if own else "f64"
    return not own and dtype in dtypes and _can_take(a, dtype) and _can_take(b, dtype)


def _can_take(item: Any, dtype: str | None) -> bool:
    if isinstance(item, Tensor):
        if type(item) is not Number or item._value.dtype[0] == "i":
            return type(item) is not Number or dtype != "bool"
        return dtype in (COMPLEX if item._value.dtype in COMPLEX else _INEXACT)
    if isinstance(item, bool | complex) or dtype == "bool":
        return isinstance(item, bool) and dtype == "bool"
    limit = 2**31 if dtype == "i32" else 2**63
    return dtype in _INEXACT or (-limit <= item < limit and item == int(item))


_power, _reflected_power = _operators("power", "Pow")
_SUM, _MEAN = shortcut("ReduceSum", _INEXACT), shortcut("ReduceMean", _INEXACT)
_SLICE, _PRODUCT = shortcut("StridedSlice", list(NUMPY_NAMES)), shortcut("MatMul", _INEXACT)
_NEGATIVE, _RESHAPE = shortcut("Neg", _NUMBERS), shortcut("Reshape", list(NUMPY_NAMES))


class Tensor(Methods):
    """An immutable array, with the operators, the indexing and the usual methods of NumPy's.

    `Tensor(data, dtype=None)` copies an array, a number or nested lists. In a bprop and under `jit`, a tensor has a
    shape and a dtype but no data.
    """

    __slots__ = ("_value",)
    _value: Value

    def __init__(self, data: Any, dtype: Any = None) -> None:
        if isinstance(data, Tensor):
            self._value = (data if dtype is None else data.astype(dtype))._value
            return
        try:
            self._value = from_array(data, dtype)
        except (GradientWouldBeLost, TracedHasNoData):
            if not isinstance(data, list | tuple):
                raise
            self._value = module("numpy").stack([Tensor(item, dtype) for item in data])._value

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
        return self._value.rank

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._value.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements, as an array would hold them."""
        return self.size * self.itemsize

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return call("Transpose", self, tuple(range(self.ndim - 1, -1, -1)))

    def numpy(self) -> NDArray[Any]:
        """A copy of the data, through which no gradient flows."""
        return to_array(self._value)

    def item(self, *position: int) -> Any:
        """The one element, or that at a position, as a Python number through which no gradient flows."""
        return self.numpy().item(*position)

    def tolist(self) -> Any:
        """The elements as nested lists, through which no gradient flows."""
        return self.numpy().tolist()

    def astype(self, dtype: Any, *, copy: bool = True) -> Tensor:
        """The elements in another dtype. A tensor never changes, so a copy cannot be told from the tensor itself."""
        if self._value.known_dtype in COMPLEX:
            return Tensor(module("numpy").astype(self, dtype))
        return call("Cast", self, dtype)

    def reshape(self, shape: int | Sequence[int] = (), /, *more: int, order: Literal["C", "F"] = "C") -> Tensor:
        """The elements under another shape, in which one extent may be -1."""
        extents = (shape, *more) if more else shape
        if order == "C" and (result := _RESHAPE(self, extents)) is not None:
            return result
        return call("Reshape", self, extents) if order == "C" else module("numpy").reshape(self, extents, order)

    def sum(self, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Tensor:
        """The sum over some axes, or all. `dtype` and `out` are what `np.sum` passes."""
        return self._reduced("sum", axis, keepdims, dtype, out)

    def mean(self, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Tensor:
        """The mean over some axes, or all. `dtype` and `out` are what `np.mean` passes."""
        return self._reduced("mean", axis, keepdims, dtype, out)

    def _reduced(self, function: str, axis: Axes, keepdims: bool, dtype: Any, out: object) -> Tensor:
        if out is not None:
            raise TypeError("a tensor cannot be reduced into `out`")
        name, quickly = ("ReduceSum", _SUM) if function == "sum" else ("ReduceMean", _MEAN)
        if dtype is None and (axis is None or type(axis) is int):
            result = (
                quickly(self)
                if axis is None and not keepdims
                else quickly(self, () if axis is None else axis, keepdims)
            )
            if result is not None:
                return result
        x = self if dtype is None else self.astype(dtype)
        # No axes mean all of them to the primitive, and none to NumPy.
        if isinstance(axis, Sequence) and not axis:
            return x
        if x._value.known_dtype not in (None, *(_NUMBERS if function == "sum" else _INEXACT)):
            return Tensor(getattr(module("numpy"), function)(x, axis, dtype, keepdims=keepdims))
        axis = () if axis is None else axis
        result = call(name, x, axis, keepdims)
        if dtype is None and result._value.known_dtype == "i32":
            wide = call(name, x.astype("i64"), axis, keepdims)
            return wrap(exact(result._value, wide._value, f"in a {name} of int32; pass `dtype=np.int64`"))
        return result

    __add__, __radd__ = _operators("add", "Add")
    __sub__, __rsub__ = _operators("subtract", "Sub")
    __mul__, __rmul__ = _operators("multiply", "Mul")
    __truediv__, __rtruediv__ = _operators("divide", "Div")
    __floordiv__, __rfloordiv__ = _operators("floor_divide", "FloorDiv")
    __mod__, __rmod__ = _operators("remainder", "FloorMod")
    __and__, __rand__ = _operators("bitwise_and", "LogicalAnd", ["bool"])
    __or__, __ror__ = _operators("bitwise_or", "LogicalOr", ["bool"])
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("left_shift")
    __rshift__, __rrshift__ = _operators("right_shift")
    __lt__ = _operators("less", "Less")[0]
    __le__ = _operators("less_equal", "LessEqual")[0]
    __gt__ = _operators("greater", "Greater")[0]
    __ge__ = _operators("greater_equal", "GreaterEqual")[0]
    __eq__ = _operators("equal", "Equal")[0]  # type: ignore[assignment]
    __ne__ = _operators("not_equal", "NotEqual")[0]  # type: ignore[assignment]

    # A power of integers can be a fraction. With the number as a float, that is an error and not 0.

    def __pow__(self, other: Any) -> Tensor:
        return _power(self, float(other) if type(other) is int and other < 0 else other)

    def __rpow__(self, other: Any) -> Tensor:
        if type(other) is int and abs(other) <= 2**53 and self._value.known_dtype in ("i32", "i64"):
            return wrap(call("Pow", float(other), wrap(self._value))._value, Number if type(self) is Number else Tensor)
        return _reflected_power(self, other)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Tensor:
        return self._unary("Neg", _NUMBERS, "negative") if (result := _NEGATIVE(self)) is None else result

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return self._unary("Abs", _NUMBERS, "abs")

    def __invert__(self) -> Tensor:
        return self._unary("LogicalNot", ["bool"], "invert")

    def _unary(self, name: str, dtypes: Sequence[str], function: str) -> Tensor:
        fits = self._value.known_dtype in (None, *dtypes)
        return call(name, self) if fits else getattr(module("numpy"), function)(self)

    def __matmul__(self, other: Any) -> Tensor:
        is_plain = type(other) is Tensor and self._value.rank == other._value.rank == 2
        return result if is_plain and (result := _PRODUCT(self, other)) is not None else _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return _matmul(other, self)

    def __getitem__(self, index: Any) -> Tensor:
        """NumPy's indexing: by integers, slices, None, `...`, arrays and masks."""
        try:
            if (view := _SLICE.sliced(self, index)) is not None:
                return view
        except ValueError:
            pass  # It is raised again below, as NumPy would raise it.
        attributes = slicing(index if isinstance(index, tuple) else (index,))
        if attributes is None:
            picked: Tensor = module("numpy._indexing").read(self, index)
            return picked
        try:
            return call("StridedSlice", self, *attributes)
        except ValueError as error:
            raise (error if 0 in attributes[2] else IndexError(f"cannot index shape {self.shape}: {error}")) from None

    def __contains__(self, item: object) -> bool:
        return _is_operand(item) and bool((self == item).any())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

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
        try:
            array = self.numpy()
        except RuntimeError:
            if not self._value.is_transformed:
                raise
            raise TracedHasNoData(
                "a traced tensor has no data for an array or a number; compute with `bprop.numpy`"
            ) from None
        if self._value.is_transformed:
            raise GradientWouldBeLost(
                "converting a tensor that is being differentiated would lose its gradient; compute with `bprop.numpy`,"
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


set_tensor_class(Tensor)


def _matmul(a: Any, b: Any) -> Tensor:
    a, b = (side if isinstance(side, Tensor) else Tensor(side) for side in (a, b))
    return matrix_product(a, b) if _fit(a, b, _INEXACT) else module("numpy").matmul(a, b)


OPERATORS["matmul"] = _matmul


def matrix_product(a: Tensor, b: Tensor, of_stacks: Operator | None = None) -> Tensor:
    """NumPy's `@`: a vector is a row on the left and a column on the right, and leading axes broadcast."""
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"`@` needs at least one axis on each side, not shapes {a.shape} and {b.shape}")
    if a.ndim == 1:
        return matrix_product(a[None], b, of_stacks)[(0,) if b.ndim == 1 else (..., 0, slice(None))]
    if b.ndim == 1:
        return matrix_product(a, b[:, None], of_stacks)[..., 0]
    return of_stacks(a, b) if of_stacks else call("MatMul" if a.ndim == b.ndim == 2 else "BatchMatMul", a, b)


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
        self.has_one_output = self.declaration.output_count == 1
        self.shortcut = Shortcut(self.declaration, [] if name in _MINDSPORE_ORDERS else list(NUMPY_NAMES))
        self.value_inputs = self.declaration.value_inputs
        self.takes_one_tuple = [is_tuple for _, _, is_tuple in self.inputs] == [True]

    def apply(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """The arguments are the inputs, and then attributes in their declared order."""
        if not keywords and (result := self.shortcut(*arguments)) is not None:
            return result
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


@functools.cache
def built_in(name: str) -> Primitive:
    """The built-in primitive, also where a user's has its name."""
    return Primitive(name, Declaration.built_in(name))


def call(name: str, *arguments: Any, **keywords: Any) -> Tensor:
    """Apply a primitive that has one output."""
    result: Tensor = primitive(name).apply(arguments, keywords)
    return result
