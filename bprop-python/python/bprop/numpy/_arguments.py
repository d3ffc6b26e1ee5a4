"""Axes, shapes and choices, as NumPy's functions take them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

from numpy.exceptions import AxisError

Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = Integers | None


def integers(given: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    is_several = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    return tuple(map(operator.index, given if is_several else (given,)))


def axis_in(axis: SupportsIndex, rank: int) -> int:
    """An axis that counts from the start."""
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(operator.index(axis), rank)
    return operator.index(axis) % rank


def axes_in(axes: Axes, rank: int) -> tuple[int, ...]:
    """Distinct axes that count from the start. None stands for all."""
    found = tuple(range(rank)) if axes is None else tuple(axis_in(axis, rank) for axis in integers(axes))
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is repeated in {axes}")
    return found


def along(axis: int, index: slice | int) -> tuple[slice | int, ...]:
    """An index of one axis, which counts from the start."""
    return (*[slice(None)] * axis, index)


def require_choice(name: str, given: object, *choices: object) -> None:
    if not any(given is choice or (isinstance(given, str) and given == choice) for choice in choices):
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {given!r}")
