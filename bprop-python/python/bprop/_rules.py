"""Python bprops, and the policy that chooses among a primitive's rules."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._arrays import is_array
from ._complex import on_complex
from ._native import Handle, Value
from ._tensor import Primitive, is_number, primitive, unwrap, wrap

Bprop = TypeVar("Bprop", bound=Callable[..., Any])
# A primitive's name, its function in `ops`, or one that Python defines.
Name = str | Callable[..., Any]
Input = Value | list[Value] | None

# The function behind each Python bprop.
registered: dict[Primitive, Callable[..., Any]] = {}


class Resolution(NamedTuple):
    """Which rule a primitive has, and why."""

    source: str
    """"override", "native", "python", "fallback", "missing", "none" if no input has a gradient, or "function"."""
    reason: str
    file: str | None
    line: int | None


def name_of(name: Name) -> str:
    if isinstance(name, str):
        return name
    if getattr(name, "__module__", None) != f"{__package__}.ops":
        raise TypeError(f"expected the name of a primitive, such as 'Mul', not a {type(name).__name__}")
    return name.__name__


def primitive_of(name: Name) -> Primitive:
    return name if isinstance(name, Primitive) else primitive(name_of(name))


def place_of(function: Callable[..., Any]) -> tuple[str, int]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (repr(function), 1)


def _binder(function: Callable[..., Any], declared: Primitive) -> Callable[[list[Any], dict[str, Any]], Any]:
    """Calls `function` on the inputs, `out` and `dout` in order, and on the attributes that it names."""
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = [name for name in declared.attribute_names if takes_all or name in signature.parameters]

    def arrange(tensors: Sequence[Any], attributes: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        arguments, keywords = list(tensors), {name: attributes[name] for name in named}
        for position, name in enumerate(positional):
            if name in keywords and position <= len(arguments):
                arguments.insert(position, keywords.pop(name))
        return arguments, keywords

    def call(tensors: Sequence[Any], attributes: dict[str, Any]) -> Any:
        arguments, keywords = arrange(tensors, attributes)
        return function(*arguments, **keywords)

    expected = [*(name for name, _, _ in declared.inputs), "out", "dout"]
    arguments, keywords = arrange(expected, dict.fromkeys(named))
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as mismatch:
        attributes = f", and any of {', '.join(declared.attribute_names)}" if declared.attribute_names else ""
        raise TypeError(f"{declared.name}: a bprop takes ({', '.join(expected)}){attributes}: {mismatch}") from None
    return call


def _wrapped(given: Input) -> Any:
    if isinstance(given, list):
        return tuple(map(wrap, given))
    return None if given is None else wrap(given)


def _gradient(gradient: Any, given: Input) -> object:
    """One input's gradient, for the expander to check."""
    if gradient is None or given is None:
        return None
    if gradient is NotImplemented:
        return list(map(_native.not_written, given)) if isinstance(given, list) else _native.not_written(given)
    if isinstance(given, list) and isinstance(gradient, tuple | list):
        if len(gradient) != len(given):
            raise RuntimeError(f"returned {len(gradient)} gradients for a tuple of {len(given)} tensors")
        members = zip(gradient, given, strict=True)
        return [_gradient(0 if member is None else member, model) for member, model in members]
    if not (is_array(gradient) or is_number(gradient)):
        raise TypeError(f"a gradient is a tensor or None, not a {type(gradient).__name__}")
    model = None if isinstance(given, list) else given
    if model is not None and is_number(gradient) and gradient == 0:
        return unwrap(primitive("ZerosLike").apply([wrap(model)], {}))
    return unwrap(gradient, model)


def _handle(name: Name, function: Callable[..., Any], *, registers: bool = False) -> Handle:
    declared = primitive_of(name)
    call = _binder(function, declared)

    def expand(inputs: list[Input], outs: list[Value], douts: list[Value], attributes: list[object]) -> list[object]:
        outputs = [_wrapped(values[0] if declared.has_one_output else values) for values in (outs, douts)]
        result = call([*map(_wrapped, inputs), *outputs], dict(zip(declared.attribute_names, attributes, strict=True)))
        if result is None:
            raise TypeError("a bprop returns a tuple of gradients, not None")
        gradients = result if isinstance(result, tuple | list) else (result,)
        if len(gradients) != len(inputs):
            return [None] * len(gradients)  # The expander reports both counts.
        return list(map(_gradient, gradients, inputs))

    return Handle(declared.declaration, expand, place_of(function), registers, on_complex(function))


def register(name: Name) -> Callable[[Bprop], Bprop]:
    """A decorator that makes a function the Python bprop of a primitive, in place of any earlier one.

        @bprop.register("Mul")
        def mul(x, y, out, dout):
            return dout * y, dout * x

    It runs when the native rule does not: the primitive is opted out (see `deny`), blacklisted, or has none. It is
    called once for each signature, on tensors without data, and gets the attributes that it names.
    `NotImplemented` stands for a gradient that is not written, which is an error only if it is wanted.
    """
    declared = primitive_of(name)

    def decorate(function: Bprop) -> Bprop:
        _handle(name, function, registers=True)
        registered[declared] = function
        return function

    return decorate


def unregister(name: Name) -> None:
    """Remove the Python bprop of a primitive, if it has one."""
    _native.unregister(name_of(name))
    registered.pop(primitive_of(name), None)


class override:
    """A context in which `function`, written as for `register`, is a primitive's rule whatever the policy says.

    It holds for the calls that this thread or asyncio task makes meanwhile.
    Entering the same object again reuses what was compiled.
    """

    def __init__(self, name: Name, function: Callable[..., Any]) -> None:
        self._handle = _handle(name, function)

    def __enter__(self) -> None:
        self._handle.push_override()

    def __exit__(self, *exception: object) -> None:
        self._handle.pop_override()


def allow(name: Name) -> None:
    """Lift a primitive off the blacklist for the whole process, so that its native rule runs. `deny` beats this."""
    _native.allow(name_of(name))


def deny(name: Name) -> None:
    """Opt a primitive out of its native rule for the rest of the process, as `BPROP_USE_PY_BPROP` does."""
    _native.deny(name_of(name))


def resolve(name: Name) -> Resolution:
    """Which rule a primitive has now, on this thread, and why."""
    return Resolution(*_native.resolve(primitive_of(name).declaration))


@contextlib.contextmanager
def strong_zeros() -> Iterator[None]:
    """A context in whose calls a zero `dout` or tangent stops an infinite or NaN slope, and gives zero.

    The discarded side of a `Select` then gives no NaN. It is not the default, since it also turns the slope of
    `Sqrt(x) ** 2` at 0 from NaN into a wrong 0. It holds for this thread or asyncio task, also under `jit`.
    """
    were_strong = _native.set_strong_zeros(True)
    try:
        yield
    finally:
        _native.set_strong_zeros(were_strong)
