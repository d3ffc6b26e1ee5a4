"""Branches and loops on data, which stay branches and loops under `jit`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._native import Value
from ._state import Form, Leaves, TracedState, Unsettled, in_forms, joined, next_state, values_of, wrapped
from ._tensor import Number, Tensor, converted, unwrap, wrap
from ._tree import flatten, unflatten


def cond(condition: Any, then: Callable[..., Any], otherwise: Callable[..., Any], *operands: Any) -> Any:
    """`then(*operands)` if `condition`, a bool of rank 0, is true, and `otherwise(*operands)` if not.

    Only the chosen arm runs, forward and backward. Under `jit` both are traced, and must return the same structure,
    dtypes and shapes.
    """
    leaves: Leaves | None = None
    forms: list[Form] = []

    def results_of(arm: Callable[..., Any]) -> list[Value]:
        nonlocal leaves, forms
        tree = arm(*operands)
        if leaves is None:
            leaves = Leaves(tree, "the arms of `cond`")
            found, forms = leaves.first, [Form.of(leaf) for leaf in leaves.first]
        else:
            found = leaves.of(tree)
            forms = joined(forms, found)
        return [slot for first, leaf in zip(leaves.first, found, strict=True) for slot in _slots(first, leaf)]

    chosen = iter(_native.cond(unwrap(condition), lambda _: results_of(then), lambda _: results_of(otherwise)))
    assert leaves is not None, "an arm has run"
    return leaves.tree([_from_slots(first, form, chosen) for first, form in zip(leaves.first, forms, strict=True)])


def _slots(first: Tensor, leaf: Tensor) -> list[Value]:
    """What an arm gives for one leaf. A number in the first arm leaves room for any dtype that the second may have."""
    if type(first) is not Number:
        return [unwrap(leaf, first._value)]
    own, form = Form.of(first), Form.of(leaf)
    fits = form.is_float or (form.dtype != "bool" and (form.kind is Number or not own.is_float))
    as_float = converted(leaf, "f64") if fits else leaf._value
    return [as_float] if own.is_float else [as_float, converted(first if form.is_float else leaf, "i64")]


def _from_slots(first: Tensor, form: Form, slots: Iterator[Value]) -> Tensor:
    if type(first) is not Number:
        return wrap(next(slots))
    own = [next(slots) for _ in range(1 if Form.of(first).is_float else 2)]
    return form.given_to(wrap(own[0 if form.is_float else -1], Number))


def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], initial: Any) -> Any:
    """Apply `step` to the state for as long as `goes_on(state)` is true, and return the last state.

    The state keeps its structure, dtypes and shapes.
    """
    leaves = Leaves(initial, "the states of `while_loop`")
    if not _native.is_tracing():
        present = leaves.first

        def advance(_: list[Value]) -> list[Value]:
            nonlocal present
            present = next_state(present, leaves.of(step(leaves.tree(present))), "while_loop")
            return []

        _native.while_loop(lambda _: [unwrap(goes_on(leaves.tree(present)))], advance, [])
        return leaves.tree(present)

    state = TracedState(leaves, [])
    while True:
        with contextlib.suppress(Unsettled):
            last = _native.while_loop(
                lambda values: [unwrap(goes_on(state.tree(values)))],
                lambda values: state.after_step(step(state.tree(values))),
                state.initial(),
            )
            return state.tree(last)


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], initial: Any, xs: Any, *, checkpoint: bool = False
) -> tuple[Any, Any]:
    """Carry a state through the slices of `xs` along their first axis, and return `(last state, stacked results)`.

    `step(state, x)` returns `(next state, result)`. Under `jit` it is traced once, whatever the length. With
    `checkpoint`, a derivative saves memory that grows with the square root of the length, and runs the steps again.
    """
    x_structure, sequences = flatten(xs)
    leaves = Leaves(initial, "the states of `scan`")

    def run(state: Any, x: list[Value]) -> tuple[Any, Any]:
        pair = step(state, unflatten(x_structure, x))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("a step of `scan` must return a pair (next state, result)")
        return pair[0], pair[1]

    has_steps = not _native.is_tracing() and all(sequence.shape[:1] != [0] for sequence in sequences)
    if has_steps and not checkpoint:
        return _scan_eagerly(run, leaves, sequences)
    return _trace_scan(run, leaves, sequences, checkpoint)


_Step = Callable[[Any, list[Value]], tuple[Any, Any]]
_RESULTS = "the results of the steps of `scan`"


def _scan_eagerly(run: _Step, leaves: Leaves, sequences: list[Value]) -> tuple[Any, Any]:
    """The state and the results stay in Python, since a number among them may get its dtype at any step."""
    present = leaves.first
    results: Leaves | None = None
    rows: list[list[Tensor]] = []

    def advance(x: list[Value]) -> list[Value]:
        nonlocal present, results
        after, result = run(leaves.tree(present), x)
        present = next_state(present, leaves.of(after), "scan")
        results = results or Leaves(result, _RESULTS)
        rows.append(results.of(result) if rows else results.first)
        return []

    _native.scan(advance, [], sequences, False)
    assert results is not None, "a step has run"
    forms = [Form.of(leaf) for leaf in results.first]
    for row in rows:
        forms = joined(forms, row)
    columns = zip(*(values_of(in_forms(forms, row)) for row in rows), strict=True)
    return leaves.tree(present), results.tree(wrapped(forms, [_native.stack(list(column)) for column in columns]))


def _trace_scan(run: _Step, leaves: Leaves, sequences: list[Value], checkpoint: bool) -> tuple[Any, Any]:
    state, count = TracedState(leaves, sequences), len(leaves.first)
    results: Leaves | None = None

    def advance(values: list[Value]) -> list[Value]:
        nonlocal results
        after, result = run(state.tree(values[:count]), values[count:])
        results = Leaves(result, _RESULTS)
        return state.after_step(after) + values_of(results.first)

    while True:
        with contextlib.suppress(Unsettled):
            last, stacked = _native.scan(advance, state.initial(), sequences, checkpoint)
            assert results is not None, "a step has been traced"
            return state.tree(last), results.tree(wrapped([Form.of(leaf) for leaf in results.first], stacked))
