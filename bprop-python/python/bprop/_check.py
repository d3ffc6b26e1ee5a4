"""The checker, for a primitive or for any function."""

import inspect
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._arrays import to_attribute
from ._native import Value
from ._primitive import PythonPrimitive
from ._rules import Name, Resolution, place_of, primitive_of, registered, resolve
from ._tensor import Primitive, native_input
from ._tree import flatten, unflatten


def check(
    name: Name,
    order: int = 2,
    *,
    inputs: Sequence[Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    directions: int | None = None,
    notes: bool = False,
) -> Resolution:
    """Check the derivatives of a primitive or a function against finite differences, forward mode and `jit`.

    It raises an error that names the input and both values if they disagree, and otherwise says which rule passed. A
    registered Python bprop is checked even if it is not in force. `inputs` are the arguments, and `attrs` the
    attributes or keywords; without them it takes samples. With `directions`, inputs move along that many random
    directions, and not element by element. With `notes`, it prints what it could not judge.
    """
    if not 1 <= order <= 10:
        raise ValueError(f"`order` must be from 1 to 10, not {order}")
    if inputs is not None and not isinstance(inputs, tuple | list):
        inputs = (inputs,)
    settings = (order, seed, directions)
    declared = _primitive_behind(name)
    if declared is None:
        assert callable(name), "a name is a primitive's"
        found = _check_function(
            name, settings, _drawn(argument_count(name), seed) if inputs is None else inputs, attrs or {}
        )
        passed = Resolution("function", "its derivatives follow from the rules that it calls", *place_of(name))
    else:
        found, passed = _check_primitive(declared, settings, inputs, attrs or {}), resolve(declared)  # type: ignore[arg-type]
        if passed.source == "native" and declared in registered and not isinstance(declared, PythonPrimitive):
            passed = Resolution("python", "registered, though the native rule runs", *place_of(registered[declared]))
    for note in found if notes else ():
        print(f"note: {note}")
    return passed


def _primitive_behind(name: Name) -> Primitive | None:
    # A transform of a function of `ops` has its module too.
    is_op = getattr(name, "__module__", None) == f"{__package__}.ops" and not hasattr(name, "__wrapped__")
    if is_op or isinstance(name, str | Primitive) or not callable(name):
        return primitive_of(name)
    return next((declared for declared, function in registered.items() if function is name), None)


def argument_count(f: Callable[..., Any]) -> int:
    """The arguments that a function needs."""
    parameters = inspect.signature(f).parameters.values()
    return sum(one.default is one.empty and one.kind < one.KEYWORD_ONLY for one in parameters)


def _drawn(count: int, seed: int | None) -> list[Any]:
    import numpy as np

    draws = random.Random(seed or 0)
    return [np.array([draws.uniform(-2, 2) for _ in range(5)]) for _ in range(count)]


_Settings = tuple[int, int | None, int | None]


def _check_function(f: Any, settings: _Settings, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[str]:
    structure, values = flatten(tuple(inputs))

    def flat(values: list[Value]) -> list[Value]:
        return flatten(f(*unflatten(structure, values), **keywords))[1]

    return _native.check_function(flat, settings, values)


def _check_primitive(
    declared: Primitive, settings: _Settings, inputs: Sequence[Any] | None, attrs: Mapping[str, Any]
) -> list[str]:
    if isinstance(declared, PythonPrimitive):
        attrs = declared.defaults | dict(attrs)
        if inputs is None and not declared.is_elementwise:
            inputs = _drawn(len(declared.inputs), settings[1])
    if inputs is not None:
        if len(inputs) > len(declared.inputs):
            raise TypeError(f"{declared.name}: too many inputs for {declared.declaration}")
        inputs = [native_input(item, is_tuple) for item, (_, _, is_tuple) in zip(inputs, declared.inputs, strict=False)]
    attributes = [(key, to_attribute(key, value)) for key, value in attrs.items()]
    return _native.check(declared.declaration, settings, attributes, inputs)
