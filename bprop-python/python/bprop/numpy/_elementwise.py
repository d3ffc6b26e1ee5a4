"""Functions of single elements, whose operands broadcast and are promoted."""

import builtins
import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

from .._tensor import Tensor, built_in, shortcut
from ._dtypes import (
    BOOL,
    COMPLEX,
    FLOAT,
    INTEGER,
    ArrayLike,
    astype,
    call,
    cast,
    computed,
    dtype_of,
    finfo,
    inexact,
    is_complex,
    kind_of,
    names_of,
    promoted,
    tensor,
    widened,
)

Unary = Callable[[ArrayLike], Tensor]
Binary = Callable[[ArrayLike, ArrayLike], Tensor]
Function = TypeVar("Function", bound=Callable[..., Tensor])

_REALS, _INEXACT = names_of(FLOAT), names_of(FLOAT, COMPLEX)


def _named(function: Function, name: str, primitive: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = built_in(primitive).declaration.doc.split("\n\n")[0].strip()
    return function


def _unary(name: str, primitive: str, of_complex: Callable[[Tensor], Tensor] | None = None) -> Unary:
    """A function whose results are floats."""
    quickly = shortcut(primitive, _REALS if of_complex else _INEXACT)

    def function(x: ArrayLike, /) -> Tensor:
        if (result := quickly(x)) is not None:
            return result
        (z,) = inexact(x)
        return of_complex(z) if of_complex and is_complex(z) else call(primitive, z)

    return _named(function, name, primitive)


def _exact(name: str, primitive: str) -> Unary:
    """A function that keeps integers."""
    quickly = shortcut(primitive, _INEXACT)

    def function(x: ArrayLike, /) -> Tensor:
        return computed(primitive, tensor(x)) if (result := quickly(x)) is None else result

    return _named(function, name, primitive)


def _binary(name: str, primitive: str, general: Callable[[str, ArrayLike, ArrayLike], Tensor]) -> Binary:
    quickly = shortcut(primitive, _INEXACT)

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
        return general(primitive, x1, x2) if (result := quickly(x1, x2)) is None else result

    return _named(function, name, primitive)


def _of_floats(primitive: str, a: ArrayLike, b: ArrayLike) -> Tensor:
    return call(primitive, *inexact(a, b))


def _arithmetic(primitive: str, a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = promoted(a, b)
    if primitive == "Sub" and dtype_of(a) == "bool":
        raise TypeError("bools cannot be subtracted; use `^` or `logical_xor`")
    return computed(primitive, a, b)


def _comparison(primitive: str, a: ArrayLike, b: ArrayLike) -> Tensor:
    # A Python integer may lie outside the dtype that it is compared with.
    if int in (type(a), type(b)):
        a, b = (one if type(one) is int else _as_long(tensor(one)) for one in (a, b))
    return call(primitive, *map(widened, promoted(a, b)))


def _as_long(x: Tensor) -> Tensor:
    return cast(x, "i64") if kind_of(dtype_of(x)) <= INTEGER else x


def _logical(primitive: str, a: ArrayLike, b: ArrayLike) -> Tensor:
    return call(primitive, astype(a, "bool"), astype(b, "bool"))


def _power(primitive: str, a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = promoted(a, b)
    if kind_of(dtype_of(b)) == INTEGER:
        b = call("Require", b, widened(b) >= 0, "an integer to a negative power is no integer; use `astype` first")
    return computed(primitive, a, b)


def _on_parts(function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    return call("Complex", function(real(z)), function(imag(z)))


def _complex_expm1(z: Tensor) -> Tensor:
    is_small = abs(z) < 1
    x, y = (where(is_small, part, 0) for part in (real(z), imag(z)))
    near = call("Complex", expm1(x) * cos(y) - 2 * square(sin(y / 2)) + 0.0, exp(x) * sin(y))
    return where(is_small, near, exp(z) - 1)


def _complex_log1p(z: Tensor) -> Tensor:
    is_small = abs(z) < 0.5
    x, y = (where(is_small, part, 0) for part in (real(z), imag(z)))
    return call("Complex", where(is_small, log1p(x * (2 + x) + y * y) / 2, log(abs(1 + z))), angle(1 + z))


acos, acosh = _unary("acos", "ACos"), _unary("acosh", "Acosh")
asin, asinh = _unary("asin", "Asin"), _unary("asinh", "Asinh")
atan, atanh = _unary("atan", "Atan"), _unary("atanh", "Atanh")
cos, cosh = _unary("cos", "Cos"), _unary("cosh", "Cosh")
sin, sinh = _unary("sin", "Sin"), _unary("sinh", "Sinh")
tan, tanh = _unary("tan", "Tan"), _unary("tanh", "Tanh")
exp, log = _unary("exp", "Exp"), _unary("log", "Log")
exp2 = _unary("exp2", "Exp2", lambda z: exp(z * math.log(2)))
expm1, log1p = _unary("expm1", "Expm1", _complex_expm1), _unary("log1p", "Log1p", _complex_log1p)
log2 = _unary("log2", "Log2", lambda z: _on_parts(lambda part: part / math.log(2), log(z)))
log10 = _unary("log10", "Log10", lambda z: _on_parts(lambda part: part / math.log(10), log(z)))
sqrt, reciprocal = _unary("sqrt", "Sqrt"), _unary("reciprocal", "Reciprocal")
sinc, i0, fabs = _unary("sinc", "Sinc"), _unary("i0", "BesselI0"), _unary("fabs", "Abs")
rint = _unary("rint", "Round", lambda z: round(z))

abs, negative, square = _exact("abs", "Abs"), _exact("negative", "Neg"), _exact("square", "Square")
ceil, floor, trunc = _exact("ceil", "Ceil"), _exact("floor", "Floor"), _exact("trunc", "Trunc")

add, subtract = _binary("add", "Add", _arithmetic), _binary("subtract", "Sub", _arithmetic)
multiply, divide = _binary("multiply", "Mul", _arithmetic), _binary("divide", "Div", _of_floats)
floor_divide = _binary("floor_divide", "FloorDiv", _arithmetic)
remainder, fmod = _binary("remainder", "FloorMod", _arithmetic), _binary("fmod", "Mod", _arithmetic)
pow, float_power = _binary("pow", "Pow", _power), _binary("float_power", "Pow", _of_floats)
maximum, minimum = _binary("maximum", "Maximum", _arithmetic), _binary("minimum", "Minimum", _arithmetic)
fmax, fmin = _binary("fmax", "Fmax", _arithmetic), _binary("fmin", "Fmin", _arithmetic)
atan2, hypot = _binary("atan2", "Atan2", _of_floats), _binary("hypot", "Hypot", _of_floats)
logaddexp, nextafter = _binary("logaddexp", "LogAddExp", _of_floats), _binary("nextafter", "NextAfter", _of_floats)
copysign = _binary("copysign", "CopySign", _of_floats)

equal, not_equal = _binary("equal", "Equal", _comparison), _binary("not_equal", "NotEqual", _comparison)
less, less_equal = _binary("less", "Less", _comparison), _binary("less_equal", "LessEqual", _comparison)
greater = _binary("greater", "Greater", _comparison)
greater_equal = _binary("greater_equal", "GreaterEqual", _comparison)

bitwise_and = _binary("bitwise_and", "BitwiseAnd", _arithmetic)
bitwise_or = _binary("bitwise_or", "BitwiseOr", _arithmetic)
bitwise_xor = _binary("bitwise_xor", "BitwiseXor", _arithmetic)
bitwise_left_shift = _binary("bitwise_left_shift", "LeftShift", _arithmetic)
bitwise_right_shift = _binary("bitwise_right_shift", "RightShift", _arithmetic)


def bitwise_invert(x: ArrayLike, /) -> Tensor:
    """Integers or bools with every bit flipped."""
    x = tensor(x)
    return logical_not(x) if dtype_of(x) == "bool" else computed("BitwiseNot", x)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether both are other than 0."""
    return _logical("LogicalAnd", x1, x2)


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether one or both are other than 0."""
    return _logical("LogicalOr", x1, x2)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether exactly one is other than 0."""
    return _logical("BitwiseXor", x1, x2)


def logical_not(x: ArrayLike, /) -> Tensor:
    """Whether `x` is 0."""
    return call("LogicalNot", astype(x, "bool"))


def positive(x: ArrayLike, /) -> Tensor:
    """`x` itself."""
    return tensor(x)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Tensor, Tensor]:
    """`floor_divide` and `remainder`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def _test(primitive: str, join: Binary, x: ArrayLike) -> Tensor:
    x = tensor(x)
    return join(call(primitive, real(x)), call(primitive, imag(x))) if is_complex(x) else call(primitive, widened(x))


def isfinite(x: ArrayLike, /) -> Tensor:
    """Whether `x` is neither NaN nor infinite."""
    return _test("IsFinite", logical_and, x)


def isinf(x: ArrayLike, /) -> Tensor:
    """Whether `x` is infinite."""
    return _test("IsInf", logical_or, x)


def isnan(x: ArrayLike, /) -> Tensor:
    """Whether `x` is NaN."""
    return _test("IsNan", logical_or, x)


def isposinf(x: ArrayLike, /) -> Tensor:
    """Whether `x` is +inf."""
    return equal(x, math.inf)


def isneginf(x: ArrayLike, /) -> Tensor:
    """Whether `x` is -inf."""
    return equal(x, -math.inf)


def signbit(x: ArrayLike, /) -> Tensor:
    """Whether the sign of `x` is set, as that of -0.0 is."""
    return copysign(1, x) < 0


def sign(x: ArrayLike, /) -> Tensor:
    """-1, 0 or 1, and NaN for NaN. That of a complex number is `x / abs(x)`."""
    x = tensor(x)
    return where(isnan(x), x, computed("Sign", x))


def round(x: ArrayLike, /, decimals: int = 0) -> Tensor:
    """`x` to a number of decimal places. A tie goes to the even digit."""
    x = tensor(x)
    if is_complex(x):
        return _on_parts(lambda part: round(part, decimals), x)
    return computed("Round", x, decimals=decimals)


def real(x: ArrayLike, /) -> Tensor:
    """The real part."""
    x = tensor(x)
    return call("Real", x) if is_complex(x) else x


def imag(x: ArrayLike, /) -> Tensor:
    """The imaginary part."""
    x = tensor(x)
    return call("Imag" if is_complex(x) else "ZerosLike", x)


def conj(x: ArrayLike, /) -> Tensor:
    """The complex conjugate."""
    x = tensor(x)
    return call("Conj", x) if is_complex(x) else x


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """The angle of a complex number, from -pi to pi."""
    radians = call("Angle", *inexact(z))
    return rad2deg(radians) if deg else radians


def deg2rad(x: ArrayLike, /) -> Tensor:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Tensor:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)


def cbrt(x: ArrayLike, /) -> Tensor:
    """The real cube root."""
    return copysign(fabs(x) ** (1 / 3), x)


def modf(x: ArrayLike, /) -> tuple[Tensor, Tensor]:
    """The fraction and the whole part."""
    return call("Frac", *inexact(x)), trunc(inexact(x)[0])


def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1 * 2**x2`"""
    (x,) = inexact(x1)
    return x * exp2(astype(x2, x.dtype))


def logaddexp2(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`log2(2**x1 + 2**x2)`, without overflow."""
    return logaddexp(*(x * math.log(2) for x in inexact(x1, x2))) / math.log(2)


def iscomplexobj(x: ArrayLike, /) -> bool:
    """Whether the dtype is complex."""
    return is_complex(tensor(x))


def isrealobj(x: ArrayLike, /) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """0 below 0, `x2` at 0, and 1 above."""
    x1, x2 = inexact(x1, x2)
    return where(x1 == 0, x2, (sign(x1) + 1) / 2)


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Tensor: ...
def where(condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /) -> Any:
    """`x1` where the condition holds, and `x2` elsewhere. Without those, it is `nonzero`."""
    if x1 is None and x2 is None:
        return tensor(condition).nonzero()
    if x1 is None or x2 is None:
        raise ValueError("where takes both `x1` and `x2`, or neither")
    return call("Select", astype(condition, "bool"), *promoted(x1, x2))


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> Tensor:
    """`x` within bounds, of which either may be None. An element at a bound shares its gradient with the bound."""
    result = tensor(x)
    for bound, limit in (min, maximum), (a_min, maximum), (max, minimum), (a_max, minimum):
        result = result if bound is None else limit(result, bound)
    return result


def nan_to_num(x: ArrayLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """`x` with numbers for NaN and the infinities, by default 0 and the finite extremes."""
    x = tensor(x)
    if kind_of(dtype_of(x)) in (BOOL, INTEGER):
        return x
    if is_complex(x):
        return _on_parts(lambda part: nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf), x)
    largest = finfo(x).max
    return call("NanToNum", x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are equal."""
    a, b = inexact(a, b)
    is_close = ((builtins.abs(a - b) <= atol + rtol * builtins.abs(b)) & isfinite(b)) | (a == b)
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


absolute, power, mod, true_divide, around, conjugate = abs, pow, remainder, divide, round, conj
arccos, arccosh, arcsin, arcsinh, arctan, arctanh, arctan2 = acos, acosh, asin, asinh, atan, atanh, atan2
invert, bitwise_not, left_shift, right_shift = bitwise_invert, bitwise_invert, bitwise_left_shift, bitwise_right_shift
radians, degrees, fix = deg2rad, rad2deg, trunc
