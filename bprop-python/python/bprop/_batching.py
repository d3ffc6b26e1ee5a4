"""A function of one example, applied to a batch."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._native import Value
from ._tensor import is_number
from ._transforms import Arguments, Result
from ._tree import Branch, Constant, Structure, children_like, flatten, unflatten


def _axes(axes: Any, structure: Structure, name: str) -> Iterator[int | None]:
    """The axis of each tensor. An entry of `axes` stands for all that lies below its place in the tree."""
    is_container = isinstance(axes, tuple | list | dict)
    if isinstance(structure, Branch):
        children = children_like(structure, axes) if is_container else [axes] * len(structure.children)
        if children is not None:
            for own, child in zip(children, structure.children, strict=True):
                yield from _axes(own, child, name)
            return
    if is_container:
        raise ValueError(f"`{name}` does not fit the structure of the tree where it has {axes!r}")
    if isinstance(axes, bool) or not (axes is None or hasattr(axes, "__index__")):
        raise TypeError(f"`{name}` holds integers and None, not {axes!r}")
    if not isinstance(structure, Constant):
        yield None if axes is None else operator.index(axes)
    elif axes is not None and is_number(structure.value):
        raise ValueError(f"the number {structure.text} has no axis {axes}; give it None in `{name}`")


def vmap(f: Callable[Arguments, Result], in_axes: Any = 0, out_axes: Any = 0) -> Callable[Arguments, Result]:
    """A function that applies `f` to each slice of its arguments along an axis, and stacks the results.

    `in_axes` is one axis for all, or a tuple with an entry for each positional argument: an axis, None for what the
    examples share, or a tree of those. `out_axes` is alike for the result. Keyword arguments are batched on axis 0.
    `f` runs once, on tensors without data, as under `jit`.
    """

    @functools.wraps(f)
    def batched(*arguments: Any, **keywords: Any) -> Any:
        axes = tuple(in_axes) if isinstance(in_axes, tuple | list) else (in_axes,) * len(arguments)
        if len(axes) != len(arguments):
            raise ValueError(f"`in_axes` has {len(axes)} entries for {len(arguments)} positional arguments")
        # A shared argument may be any object.
        mapped = tuple(None if axis is None else argument for axis, argument in zip(axes, arguments, strict=True))
        structure, values = flatten((mapped, keywords), keep_numbers=True)
        of_results: Structure = None

        def flat(values: list[Value]) -> list[tuple[Value, int | None]]:
            nonlocal of_results
            own, named = unflatten(structure, values)
            given = (whole if axis is None else one for axis, whole, one in zip(axes, arguments, own, strict=True))
            of_results, results = flatten(f(*given, **named))
            return list(zip(results, _axes(out_axes, of_results, "out_axes"), strict=True))

        stacks = _native.vmap(flat, list(zip(values, _axes((axes, 0), structure, "in_axes"), strict=True)))
        return unflatten(of_results, stacks)

    return batched
