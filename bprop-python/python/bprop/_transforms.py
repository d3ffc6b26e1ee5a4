"""Derivatives and compilation of Python functions."""

import functools
import inspect
import random
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from . import _native
from ._arrays import DIFFERENTIABLE, NUMPY_NAMES, is_array
from ._native import Value
from ._tensor import is_number, unwrap, wrap
from ._tree import Results, Structure, flatten, gradients_like, unflatten

Function = Callable[..., Any]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Structures of arguments that one function keeps compiled, each for many sets of shapes.
_MOST_STRUCTURES = 128
_draws = random.Random(0)


def _flatten_primals(tree: Any) -> tuple[Structure, list[Value]]:
    structure, values = flatten(tree)
    for value in values:
        if value.dtype not in DIFFERENTIABLE:
            raise TypeError(f"cannot differentiate with respect to {NUMPY_NAMES[value.dtype]}; pass floats")
    return structure, values


def _loss(result: Any) -> Value:
    if not (is_array(result) or is_number(result)):
        advice = "; pass `has_aux=True` if it is a pair (number, anything)" if isinstance(result, tuple) else ""
        raise TypeError(f"a gradient needs a function that returns one number, not a {type(result).__name__}{advice}")
    return unwrap(result)


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    given = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(position, int) and -count <= position < count for position in given):
        raise TypeError(f"`argnums` is {argnums!r}, but the call has {count} positional arguments")
    positions = [position % count for position in given]
    if len(set(positions)) < len(positions):
        raise ValueError(f"`argnums` names an argument twice: {argnums!r}")
    return positions


class Primals:
    """The arguments of a call that are differentiated."""

    def __init__(
        self, f: Function, argnums: int | Sequence[int], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> None:
        self.f, self.arguments, self.keywords = f, arguments, keywords
        self.is_lone = not isinstance(argnums, Sequence)
        self.positions = _positions(argnums, len(arguments))
        self.structure, self.values = _flatten_primals(tuple(arguments[position] for position in self.positions))

    def call(self, values: list[Value]) -> Any:
        """Make the call with these values in their place."""
        replaced = dict(zip(self.positions, unflatten(self.structure, values), strict=True))
        return self.f(*(replaced.get(at, given) for at, given in enumerate(self.arguments)), **self.keywords)

    def unflatten(self, values: list[Value]) -> Any:
        """A derivative by each of them, or by the only one."""
        trees = unflatten(self.structure, values)
        return trees[0] if self.is_lone else trees


def value_and_grad(
    f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[Arguments, tuple[Any, Any]]:
    """A function that returns the result of `f`, which is one number, and its gradient.

    The gradient has the structure of the argument at `argnums`, or is a tuple if that names several. With `has_aux`,
    `f` returns `(number, aux)`, of which `aux` is not differentiated, and the result is `((number, aux), gradient)`.
    """

    @functools.wraps(f)
    def both(*arguments: Any, **keywords: Any) -> Any:
        primals = Primals(f, argnums, arguments, keywords)
        aux_structure: Structure = None

        def flat(values: list[Value]) -> list[Value]:
            nonlocal aux_structure
            result = primals.call(values)
            if not has_aux:
                return [_loss(result)]
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("with `has_aux`, the function must return a pair (number, anything)")
            aux_structure, aux = flatten(result[1], keep_numbers=True)
            return [_loss(result[0]), *aux]

        (loss, *aux), gradients = _native.value_and_grad(flat, primals.values)
        value = (wrap(loss), unflatten(aux_structure, aux)) if has_aux else wrap(loss)
        return value, primals.unflatten(gradients)

    return both


def grad(
    f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[Arguments, Any]:
    """`value_and_grad` without the value. With `has_aux` the result is `(gradient, aux)`."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        value, gradients = both(*arguments, **keywords)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(f: Callable[..., Result], *primals: Any) -> tuple[Result, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from a gradient of that result to a tuple with the gradient of each primal."""
    structure, values = _flatten_primals(primals)
    results = Results()
    outputs, native = _native.vjp(lambda values: results.flatten(f(*unflatten(structure, values))), values)
    output_structure = results.structure

    def pullback(dout: Any) -> tuple[Any, ...]:
        douts = gradients_like(output_structure, outputs, dout, "the result and its gradient")
        return tuple(unflatten(structure, native.apply(douts)))

    return results.unflatten(outputs), pullback


def _with_tangents(f: Function, primals: Any, tangents: Any) -> tuple[Function, Structure, list[Value], list[Value]]:
    """`f` on flat values, the structure of the primals, and both sets of values."""
    structure, values = _flatten_primals(primals)

    def flat(values: list[Value]) -> Any:
        tree = unflatten(structure, values)
        return f(*tree) if type(primals) is tuple else f(tree)

    return flat, structure, values, gradients_like(structure, values, tangents, "the primals and the tangents")


def jvp(f: Callable[..., Result], primals: Any, tangents: Any) -> tuple[Result, Result]:
    """The result of `f` at `primals`, and its derivative along `tangents`.

    A plain tuple holds the arguments of `f`. Anything else is its one argument.
    """
    flat, _, values, directions = _with_tangents(f, primals, tangents)
    results = Results()
    outputs, derivatives = _native.jvp(lambda values: results.flatten(flat(values)), values, directions)
    return results.unflatten(outputs), results.unflatten(derivatives)


def hvp(f: Function, primals: Any, tangents: Any) -> Any:
    """The product of the Hessian of `f` at `primals` with `tangents`, in their structure.

    A plain tuple holds the arguments of `f`. Anything else is its one argument.
    """
    flat, structure, values, vector = _with_tangents(f, primals, tangents)
    return unflatten(structure, _native.hvp(lambda values: [_loss(flat(values))], values, vector))


def checkpoint(f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function like `f`, of which a derivative saves only the inputs. The backward pass computes the rest again."""

    @functools.wraps(f)
    def recomputed(*arguments: Any, **keywords: Any) -> Any:
        structure, values = flatten((arguments, keywords), keep_numbers=True)
        of_results: Structure = None

        def flat(values: list[Value]) -> list[Value]:
            nonlocal of_results
            arguments, keywords = unflatten(structure, values)
            of_results, results = flatten(f(*arguments, **keywords), keep_numbers=True)
            return results

        results = _native.checkpoint(flat, values)
        return unflatten(of_results, results)

    return recomputed


def jit(f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function that runs `f` as a compiled, fused program.

    `f` runs once for each signature, on tensors without data: branch and loop on those with `cond`, `while_loop` and
    `scan`. Python numbers, strings and None are part of the signature, so pass a number that changes often as a NumPy
    scalar. Whatever `f` captures is a constant of the program.

    Of a method, whose first parameter is `self`, the attributes of the object count as arguments too.
    """
    code = getattr(inspect.unwrap(f), "__code__", None)
    is_method = code is not None and code.co_varnames[: code.co_argcount][:1] == ("self",) and not inspect.ismethod(f)
    programs: dict[Structure, _native.Jit] = {}

    def added(structure: Structure) -> _native.Jit:
        # Dropping the oldest would compile at every call of a cycle that is one longer than the cache.
        if len(programs) >= _MOST_STRUCTURES:
            programs.pop(_draws.choice(list(programs)), None)
        return programs.setdefault(structure, _native.Jit())

    @functools.wraps(f)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        structure, values = (
            _with_object(arguments, keywords) if is_method else flatten((arguments, keywords), keep_numbers=True)
        )

        def flat(values: list[Value]) -> tuple[Structure, list[Value]]:
            arguments, keywords = unflatten(structure, values)
            before = is_method and _with_object(arguments[:1], {})
            results = flatten(f(*arguments, **keywords), keep_numbers=True, opens=is_method)
            if before and before != _with_object(arguments[:1], {}):
                raise TypeError(
                    "a method under `jit` runs on a copy of `self`, and must not change it; return what is new"
                )
            return results

        return unflatten(*(programs.get(structure) or added(structure)).call(flat, values))

    return compiled


def _with_object(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Structure, list[Value]]:
    try:
        return flatten((arguments, keywords), keep_numbers=True, opens=True)
    except RecursionError:
        raise TypeError(
            "the object of a method under `jit` holds itself; use `bprop.tree.register` on its class"
        ) from None
