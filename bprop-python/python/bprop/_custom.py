"""A gradient of one's own for an ordinary function."""

import functools
from collections.abc import Callable
from typing import Any

from . import _native
from ._native import Value
from ._tree import Results, flatten, gradients_like, unflatten


def custom_gradient(f: Callable[..., tuple[Any, Callable[[Any], Any]]]) -> Callable[..., Any]:
    """Give a function its own gradient. `f` returns its result and the function from `dout` to the gradients.

        @bprop.custom_gradient
        def clip_gradient(x):
            return x, lambda dout: ops.Minimum(ops.Maximum(dout, -1.0), 1.0)

    There is a gradient for each positional argument, in a tuple if there are several; None is zero. `f` runs on
    tensors without data, as a bprop does. Capturing a tensor that is traced or being differentiated is an error.
    """

    @functools.wraps(f)
    def function(*arguments: Any, **keywords: Any) -> Any:
        structure, inputs = flatten(arguments, keep_numbers=True)
        results = Results()

        def run(values: list[Value]) -> tuple[Any, Callable[[Any], Any]]:
            pair = f(*unflatten(structure, values), **keywords)
            if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
                raise TypeError("under `custom_gradient`, a function must return (result, function of dout)")
            return pair

        def backward(values: list[Value]) -> list[Value]:
            xs, douts = values[: len(inputs)], values[len(inputs) :]
            gradients = run(xs)[1](results.unflatten(douts))
            if gradients is None:
                raise TypeError("the function of dout returned nothing")
            if len(arguments) == 1 and not _is_wrapped(gradients, arguments[0]):
                gradients = (gradients,)
            return gradients_like(structure, xs, gradients, "the arguments and their gradients")

        return results.unflatten(_native.custom_gradient(lambda xs: results.flatten(run(xs)[0]), backward, inputs))

    return function


def _is_wrapped(gradients: Any, argument: Any) -> bool:
    """Whether the gradient of a lone argument came in a tuple of one."""
    is_one = isinstance(gradients, tuple) and len(gradients) == 1
    return is_one and (not isinstance(argument, tuple | list) or isinstance(gradients[0], tuple | list))
