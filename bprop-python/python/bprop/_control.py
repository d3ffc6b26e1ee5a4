"""Branches and loops on data, which stay branches and loops under `jit`."""

from collections.abc import Callable
from typing import Any

from . import _native
from ._native import Value
from ._tensor import unwrap
from ._tree import Results, Structure, flatten, flatten_like, leaves_like, unflatten


def _flatten_state(initial: Any, others: list[Value]) -> tuple[Structure, list[Value]]:
    """A Python float takes the dtype of the first float tensor beside it, so that a sum can start from 0.0."""
    structure, values = flatten(initial)
    leaves = list(zip(leaves_like(structure, initial, "the states"), values, strict=True))
    typed = [value for leaf, value in leaves if type(leaf) is not float] + others
    model = next((value for value in typed if value.dtype[0] == "f"), None)
    return structure, [unwrap(leaf, model) if type(leaf) is float else value for leaf, value in leaves]


def cond(condition: Any, then: Callable[..., Any], otherwise: Callable[..., Any], *operands: Any) -> Any:
    """`then(*operands)` if `condition`, a bool of rank 0, is true, and `otherwise(*operands)` if not.

    Only the chosen arm runs, forward and backward. Under `jit` both are traced, and must return the same structure,
    dtypes and shapes.
    """
    results = Results("the arms of `cond`")
    chosen = _native.cond(
        unwrap(condition), lambda _: results.flatten(then(*operands)), lambda _: results.flatten(otherwise(*operands))
    )
    return results.unflatten(chosen)


def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], initial: Any) -> Any:
    """Apply `step` to the state for as long as `goes_on(state)` is true, and return the last state.

    The state keeps its structure, dtypes and shapes.
    """
    structure, values = _flatten_state(initial, [])

    def advance(state: list[Value]) -> list[Value]:
        return flatten_like(structure, state, step(unflatten(structure, state)), "the states of `while_loop`")

    last = _native.while_loop(lambda state: [unwrap(goes_on(unflatten(structure, state)))], advance, values)
    return unflatten(structure, last)


def scan(step: Callable[[Any, Any], tuple[Any, Any]], initial: Any, xs: Any) -> tuple[Any, Any]:
    """Carry a state through the slices of `xs` along their first axis, and return `(last state, stacked results)`.

    `step(state, x)` returns `(next state, result)`. Under `jit` it is traced once, whatever the length.
    """
    x_structure, sequences = flatten(xs)
    state_structure, states = _flatten_state(initial, sequences)
    results = Results("the results of the steps of `scan`")

    def advance(values: list[Value]) -> list[Value]:
        state, x = values[: len(states)], values[len(states) :]
        pair = step(unflatten(state_structure, state), unflatten(x_structure, x))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("a step of `scan` must return a pair (next state, result)")
        return flatten_like(state_structure, state, pair[0], "the states of `scan`") + results.flatten(pair[1])

    last, stacked = _native.scan(advance, states, sequences)
    return unflatten(state_structure, last), results.unflatten(stacked)
