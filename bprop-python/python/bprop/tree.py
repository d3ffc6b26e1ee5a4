"""Trees: nested tuples, lists, dicts, dataclasses and registered classes, whose leaves are arrays and numbers."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar, overload

from ._tree import REGISTERED, Registered, flatten_foreign, leaves_like, paths, with_leaves

__all__ = ["leaves", "map", "named", "register"]

Tree = TypeVar("Tree")
Class = TypeVar("Class", bound=type)
Flatten = Callable[[Any], tuple[Iterable[Any], Hashable]]
Unflatten = Callable[[Any, Sequence[Any]], Any]


@overload
def register(
    kind: Class, flatten: Flatten | None = None, unflatten: Unflatten | None = None, *, static: Iterable[str] = ()
) -> Class: ...
@overload
def register(*, static: Iterable[str]) -> Callable[[Class], Class]: ...
def register(
    kind: Any = None, flatten: Flatten | None = None, unflatten: Unflatten | None = None, *, static: Iterable[str] = ()
) -> Any:
    """Make the instances of a class trees of their attributes. It also serves as a decorator.

    The attributes named in `static` are part of the structure instead, and must be hashable. An instance is rebuilt
    without its constructor. For another way, pass `flatten(instance)`, which gives `(children, anything hashable)`,
    and `unflatten(that, children)`.
    """
    names = frozenset([static] if isinstance(static, str) else static)
    if kind is None:
        return lambda kind: register(kind, flatten, unflatten, static=names)
    if (flatten is None) != (unflatten is None) or (flatten and names):
        raise TypeError("`register` takes both `flatten` and `unflatten`, or else `static`")
    if not isinstance(kind, type) or (flatten is None and not _is_simple(kind)):
        raise TypeError(f"{kind!r} holds more than attributes, or is no class; pass `flatten` and `unflatten`")
    REGISTERED[kind] = Registered(names, flatten, unflatten)
    return kind


def _is_simple(kind: type) -> bool:
    try:
        object.__new__(kind)
    except TypeError:
        return False
    return True


def leaves(tree: Any) -> list[Any]:
    """The arrays and numbers of a tree, in order."""
    return flatten_foreign(tree, keep_numbers=False)[1]


def named(tree: Any) -> dict[str, Any]:
    """The leaves by the keys, fields and positions that lead to them, as in "layers.0.weight"."""
    structure, found = flatten_foreign(tree, keep_numbers=False)
    by_name: dict[str, Any] = {}
    for path, leaf in zip(paths(structure), found, strict=True):
        if (name := ".".join(str(step) for step in path)) in by_name:
            raise ValueError(f"two leaves of the tree are named `{name}`")
        by_name[name] = leaf
    return by_name


def map(f: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """A tree of `f` of each leaf, and of the leaves in its place in other trees of the same structure."""
    structure, first = flatten_foreign(tree, keep_numbers=False)
    columns = [list(leaves_like(structure, other, "the trees of `map`")) for other in others]
    mapped: Tree = with_leaves(structure, iter([f(*row) for row in zip(first, *columns, strict=True)]))
    return mapped
