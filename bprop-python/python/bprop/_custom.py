"""A gradient of one's own for an ordinary function."""

import functools
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import _native
from ._arrays import COMPLEX
from ._complex import on_complex
from ._native import Value
from ._tensor import call, wrap
from ._transforms import Arguments, Result
from ._tree import Results, flatten, gradients_like, unflatten

_Flat = Callable[[list[Value]], list[Value]]
Passes = tuple[_Flat, _Flat, list[Value], Results]

# The code of the functions whose gradients are being traced.
_in_backward: ContextVar[frozenset[object]] = ContextVar("bprop_in_backward", default=frozenset())


def custom_gradient(f: Callable[Arguments, tuple[Result, Callable[[Any], Any]]]) -> Callable[Arguments, Result]:
    """Give a function its own gradient. `f` returns its result and the function from `dout` to the gradients.

        @bprop.custom_gradient
        def clip_gradient(x):
            return x, lambda dout: ops.Minimum(ops.Maximum(dout, -1.0), 1.0)

    There is a gradient for each positional argument, in a tuple if there are several; None is zero. `f` runs once, on
    tensors without data, as a bprop does. Capturing a tensor that is traced or being differentiated is an error.
    """

    code = getattr(f, "__code__", type(f))

    def conjugated(values: list[Value]) -> list[Value]:
        turns = on_complex(f) == "holomorphic"
        return [call("Conj", wrap(x))._value if turns and x.known_dtype in COMPLEX else x for x in values]

    def passes(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Passes:
        structure, inputs = flatten(arguments, keep_numbers=True)
        results = Results()
        traced: list[tuple[list[Value], Callable[[Any], Any]]] = []
        is_lone = len(arguments) == 1
        is_sequence = is_lone and isinstance(arguments[0], tuple | list)

        def forward(xs: list[Value]) -> list[Value]:
            pair = f(*unflatten(structure, xs), **keywords)
            if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
                raise TypeError("under `custom_gradient`, a function must return (result, function of dout)")
            traced.append((xs, pair[1]))
            return results.flatten(pair[0])

        def backward(douts: list[Value]) -> list[Value]:
            xs, pull = traced.pop()
            if on_complex(f) is None and any(value.known_dtype in COMPLEX for value in (*xs, *douts)):
                raise TypeError("its gradient does not say that it takes complex numbers; see `bprop.holomorphic`")
            token = _in_backward.set(_in_backward.get() | {code})
            try:
                gradients = pull(results.unflatten(conjugated(douts)))
            finally:
                _in_backward.reset(token)
            if gradients is None:
                raise TypeError("the function of dout returned nothing")
            if is_lone and not _is_wrapped(gradients, is_sequence):
                gradients = (gradients,)
            return conjugated(gradients_like(structure, xs, gradients, "the arguments and their gradients"))

        return forward, backward, inputs, results

    @functools.wraps(f)
    def function(*arguments: Any, **keywords: Any) -> Any:
        forward, backward, inputs, results = passes(arguments, keywords)
        # A gradient that calls its own function would be traced without end.
        return results.unflatten(_native.custom_gradient(forward, backward, inputs, code in _in_backward.get()))

    vars(function)["_custom"] = (weakref.ref(function), passes)
    return function


def passes_of(function: object) -> Callable[[tuple[Any, ...], dict[str, Any]], Passes] | None:
    """What makes the two passes of a function under `custom_gradient`. A wrapper around one copies its attributes."""
    owner, passes = getattr(function, "_custom", (None, None))
    return passes if owner is not None and owner() is function else None


def _is_wrapped(gradients: Any, is_sequence: bool) -> bool:
    """Whether the gradient of a lone argument came in a tuple of one."""
    is_one = isinstance(gradients, tuple) and len(gradients) == 1
    return is_one and (not is_sequence or isinstance(gradients[0], tuple | list))
