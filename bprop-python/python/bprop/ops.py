"""Every linked primitive as a function: `ops.Sin(x)`, `ops.ReduceSum(x, axis=0)`, `ops.Concat((a, b), 1)`.

A function takes the inputs and then the attributes, by position or by name. `dir(ops)` lists the functions, and
`help(ops.Conv2D)` describes one.
"""

import inspect as _inspect
from collections.abc import Callable as _Callable
from typing import Any as _Any

from ._native import built_in_names as _built_in_names
from ._native import primitive_names as _primitive_names
from ._released import PRIMITIVES as _RELEASED
from ._tensor import Primitive as _Primitive
from ._tensor import primitive as _primitive

# A later built-in name must not replace a program's own.
__all__ = sorted(set(_primitive_names()) - (set(_built_in_names()) - _RELEASED))


def _signature(primitive: _Primitive) -> _inspect.Signature:
    defaults = dict(primitive.declaration.defaults)
    defaults.update((name, None) for name, is_optional, _ in primitive.inputs if is_optional)
    parameters: list[_inspect.Parameter] = []
    kind: _Any = _inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name in [name for name, _, _ in primitive.inputs] + primitive.attribute_names:
        # Python has no way to show a required positional parameter after an optional one.
        if name not in defaults and any(earlier.name in defaults for earlier in parameters):
            kind = _inspect.Parameter.KEYWORD_ONLY
        parameters.append(_inspect.Parameter(name, kind, default=defaults.get(name, _inspect.Parameter.empty)))
    return _inspect.Signature(parameters)


def _docstring(primitive: _Primitive) -> str:
    attributes = "\n".join(f"{name}: {' '.join(doc.split())}" for name, doc in primitive.declaration.attributes)
    return "\n\n".join(
        filter(None, [_inspect.cleandoc(primitive.declaration.doc), str(primitive.declaration), attributes])
    )


def __getattr__(name: str) -> _Callable[..., _Any]:
    try:
        primitive = _primitive(name)
    except ValueError as unknown:
        raise AttributeError(str(unknown)) from None

    quickly = primitive.shortcut

    def function(*arguments: _Any, **keywords: _Any) -> _Any:
        if not keywords and (result := quickly(*arguments)) is not None:
            return result
        return primitive.apply(arguments, keywords)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = _docstring(primitive)
    vars(function)["__signature__"] = _signature(primitive)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted(set(_primitive_names()))
