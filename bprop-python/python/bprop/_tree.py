"""Nested tuples, lists and dicts, as a flat list of values and a hashable structure."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from enum import Enum
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

from ._arrays import is_array
from ._native import Value
from ._tensor import Tensor, call, is_number, unwrap, wrap

# These cannot change behind the back of a function that was compiled for one of them.
_CONSTANTS = (type(None), bool, int, float, str, bytes, Enum, type, FunctionType, BuiltinFunctionType)


class Constant(NamedTuple):
    """A leaf that is no tensor."""

    value: Any
    # Tells apart 1, 1.0 and True, and 0.0 and -0.0, which are equal.
    text: str


class Branch(NamedTuple):
    """A tuple, a named tuple, a list or a dict."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple[Structure, ...]


# None stands for a tensor.
Structure = Constant | Branch | None


def flatten(tree: Any, *, keep_numbers: bool = False) -> tuple[Structure, list[Value]]:
    """The structure of a tree and its tensors. Python numbers become tensors, unless they are to be kept."""
    values: list[Value] = []
    return _flatten(tree, keep_numbers, values), values


def _flatten(item: Any, keep_numbers: bool, values: list[Value]) -> Structure:
    kind = type(item)
    if kind is Tensor:
        values.append(item._value)
    elif kind is tuple or kind is list or (isinstance(item, tuple) and hasattr(item, "_fields")):
        return Branch(kind, None, tuple([_flatten(child, keep_numbers, values) for child in item]))
    elif isinstance(item, dict):
        children = tuple([_flatten(child, keep_numbers, values) for child in item.values()])
        return Branch(OrderedDict if kind is OrderedDict else dict, tuple(item), children)
    elif is_array(item) or (is_number(item) and not keep_numbers):
        values.append(unwrap(item))
    elif isinstance(item, _CONSTANTS):
        return Constant(item, repr(item))
    else:
        raise TypeError(f"expected arrays, numbers, and tuples, lists and dicts of those, not a {kind.__name__}")
    return None


def unflatten(structure: Structure, values: Iterable[Value]) -> Any:
    """The tree of this structure around the values."""
    return _unflatten(structure, iter(values))


def _unflatten(structure: Structure, values: Iterator[Value]) -> Any:
    if structure is None:
        return wrap(next(values))
    if isinstance(structure, Constant):
        return structure.value
    kind, keys, children = structure
    items = [wrap(next(values)) if child is None else _unflatten(child, values) for child in children]
    if keys is not None:
        return kind(zip(keys, items, strict=True))
    return kind(items) if kind is tuple or kind is list else kind(*items)


def leaves_like(structure: Structure, tree: Any, what: str, *, are_gradients: bool = False) -> Iterator[Any]:
    """The leaves of a tree that must have this structure, in the structure's order of keys.

    Among gradients, anything may stand for a constant, and None for any part of the tree.
    """
    if isinstance(structure, Branch):
        if tree is None and are_gradients:
            children = [None] * len(structure.children)
        elif structure.keys is None and isinstance(tree, tuple | list) and len(tree) == len(structure.children):
            children = list(tree)
        elif structure.keys is not None and isinstance(tree, dict) and tree.keys() == set(structure.keys):
            children = [tree[key] for key in structure.keys]
        else:
            raise _mismatch(structure, tree, what)
        for inner, child in zip(structure.children, children, strict=True):
            yield from leaves_like(inner, child, what, are_gradients=are_gradients)
    elif structure is None:
        if not (is_array(tree) or is_number(tree) or (tree is None and are_gradients)):
            raise _mismatch(structure, tree, what)
        yield tree
    elif not are_gradients and not (isinstance(tree, _CONSTANTS) and tree == structure.value):
        raise _mismatch(structure, tree, what)


def flatten_like(structure: Structure, models: list[Value], tree: Any, what: str) -> list[Value]:
    """The tensors of a tree that must have this structure. A Python number takes the dtype of its model."""
    return [unwrap(leaf, model) for leaf, model in zip(leaves_like(structure, tree, what), models, strict=True)]


def gradients_like(structure: Structure, models: list[Value], tree: Any, what: str) -> list[Value]:
    """`flatten_like` for gradients, where None is zero, as is whatever is given for an integer."""
    leaves = zip(leaves_like(structure, tree, what, are_gradients=True), models, strict=True)
    return [
        call("ZerosLike", wrap(model))._value if leaf is None or model.dtype[0] != "f" else unwrap(leaf, model)
        for leaf, model in leaves
    ]


def _mismatch(structure: Structure, tree: Any, what: str) -> ValueError:
    if isinstance(structure, Branch):
        expected = _container(structure.kind, structure.keys, len(structure.children))
    else:
        expected = "a tensor" if structure is None else structure.text
    if isinstance(tree, tuple | list | dict):
        found = _container(type(tree), tree if isinstance(tree, dict) else None, len(tree))
    else:
        found = "a tensor" if is_array(tree) else repr(tree)
    return ValueError(f"{what} differ in structure: expected {expected}, found {found}")


def _container(kind: type, keys: Iterable[object] | None, length: int) -> str:
    return f"a {kind.__name__} of {length}" if keys is None else f"a {kind.__name__} with the keys {list(keys)}"


class Results:
    """Remembers the structure of what a function returned, while its values pass through Rust."""

    def __init__(self, what: str = "the results") -> None:
        self.what = what
        self.first: tuple[Structure, list[Value]] | None = None

    def flatten(self, tree: Any) -> list[Value]:
        """The values of a result. A later one must have the structure of the first."""
        if self.first is not None:
            return flatten_like(*self.first, tree, self.what)
        self.first = flatten(tree)
        return self.first[1]

    @property
    def structure(self) -> Structure:
        assert self.first is not None, "the function has returned"
        return self.first[0]

    def unflatten(self, values: list[Value]) -> Any:
        return unflatten(self.structure, values)
