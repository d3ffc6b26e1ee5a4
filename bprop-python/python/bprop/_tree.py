"""Nested tuples, lists, dicts and objects, as a flat list of values and a hashable structure."""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from ._arrays import DIFFERENTIABLE, is_array
from ._native import Value
from ._tensor import Number, Tensor, is_number, unwrap, wrap

# These cannot change behind the back of a function that was compiled for one of them.
_CONSTANTS = (type(None), bool, int, float, str, bytes, Enum, type, FunctionType, BuiltinFunctionType)


class Constant(NamedTuple):
    """A leaf that is no tensor."""

    value: Any
    # These tell apart 1, 1.0 and True, and 0.0 and -0.0, which are equal.
    text: str
    kind: type


class Held:
    """An attribute of a container that is handed on as it is, and equals only itself."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class Branch(NamedTuple):
    """A tuple, a named tuple, a list, a dict, or an object, whose keys are the names of its attributes."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple[Structure, ...]
    # The keys that are no strings, told apart as constants are.
    spellings: tuple[Constant, ...] = ()
    # Those of an instance of a subclass. An integer is the position of a child, and None the container itself.
    attributes: tuple[tuple[str, Constant | Held | int | None], ...] = ()


# None stands for a tensor, and the class `Number` for an instance of it.
Structure = Constant | Held | Branch | type[Number] | None


class Registered(NamedTuple):
    """How a class is a tree: by its attributes, but for the `static` ones, or by two functions."""

    static: frozenset[str] = frozenset()
    flatten: Callable[[Any], tuple[Iterable[Any], Hashable]] | None = None
    unflatten: Callable[[Any, Sequence[Any]], Any] | None = None


REGISTERED: dict[type, Registered] = {}


def flatten(tree: Any, *, keep_numbers: bool = False, opens: bool = False) -> tuple[Structure, list[Value]]:
    """The structure of a tree and its tensors. Python numbers become tensors, unless they are to be kept.

    With `opens`, any instance of a user's class is a tree of its attributes, and any other object is held as it is.
    """
    values: list[Value] = []
    return _flatten(tree, keep_numbers, values, unwrap, opens), values


def flatten_foreign(tree: Any, *, keep_numbers: bool = True) -> tuple[Structure, list[Any]]:
    """The structure of a tree, with its Python numbers if they are to be kept, and its leaves as they are."""
    arrays: list[Any] = []
    return _flatten(tree, keep_numbers, arrays, lambda array: array, False), arrays


def _flatten(item: Any, keep_numbers: bool, values: list[Any], take: Callable[[Any], Any], opens: bool) -> Structure:
    kind = type(item)
    if kind is Tensor and take is unwrap:
        values.append(item._value)
        return None
    if kind is tuple or kind is list:
        return Branch(kind, None, tuple([_flatten(child, keep_numbers, values, take, opens) for child in item]))
    if kind is dict and not item:
        return _NO_KEYWORDS
    if kind in REGISTERED:
        keys, items, attributes = _parts(item)
    elif isinstance(item, dict) or _is_named(item):
        keys, items = _contents(item)
        attributes = () if kind is dict else _attributes(item, keys, items)
    elif is_array(item) or (is_number(item) and not keep_numbers):
        values.append(take(item))
        return Number if kind is Number else None
    elif isinstance(item, _CONSTANTS):
        return _constant(item)
    elif hasattr(kind, "__dataclass_fields__") or (opens and _is_plain(item)):
        keys, items, attributes = _parts(item)
    elif opens:
        return Held(item)
    else:
        raise TypeError(
            f"expected arrays, numbers, and tuples, lists and dicts of those, not a {kind.__name__};"
            " `bprop.tree.register` makes a class of yours a tree"
        )
    children = tuple([_flatten(child, keep_numbers, values, take, opens) for child in items])
    return Branch(
        kind, keys, children, tuple([_constant(key) for key in keys or () if type(key) is not str]), attributes
    )


def _is_plain(item: Any) -> bool:
    """Whether all that an object holds is in its attributes, and its class is not one of Python's own."""
    kind: Any = type(item)
    is_users = kind.__module__.partition(".")[0] not in sys.stdlib_module_names
    return kind is SimpleNamespace or (is_users and kind.__new__ is object.__new__)


def _state(item: Any) -> dict[str, Any]:
    state: Any = vars(item) if type(item) is SimpleNamespace else object.__getstate__(item)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})


def _parts(item: Any) -> tuple[tuple[str, ...] | None, list[Any], tuple[tuple[str, Constant], ...]]:
    """The names and the children of an object, and what else belongs to its structure."""
    how = REGISTERED.get(type(item), _BY_ATTRIBUTES)
    if how.flatten is not None:
        children, rest = how.flatten(item)
        return None, list(children), (("", _constant(rest)),)
    state = _state(item)
    names = tuple(name for name in state if name not in how.static)
    static = tuple((name, _constant(value)) for name, value in state.items() if name in how.static)
    return names, [state[name] for name in names], static


_BY_ATTRIBUTES = Registered()
_NO_KEYWORDS = Branch(dict, (), ())


def _constant(item: Any) -> Constant:
    return Constant(item, repr(item), type(item))


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple) and hasattr(item, "_fields")


def _contents(item: Any) -> tuple[tuple[Any, ...] | None, list[Any]]:
    """The keys and items that a dict or a named tuple stores, whatever the methods of its class make of them."""
    if type(item) is dict:
        return tuple(item), list(item.values())
    if isinstance(item, tuple):
        return None, list(tuple.__iter__(item))
    base: Any = OrderedDict if isinstance(item, OrderedDict) else dict
    keys = tuple(base.__iter__(item))
    return keys, [dict.__getitem__(item, key) for key in keys]


def _attributes(item: Any, keys: tuple[Any, ...] | None, items: list[Any]) -> tuple[tuple[str, Any], ...]:
    if getattr(type(item), "__dictoffset__", 0) and object.__getattribute__(item, "__dict__") is item:
        return (("__dict__", None),)
    found = _state(item)
    if isinstance(item, defaultdict):
        found["default_factory"] = item.default_factory

    def kept(name: str, value: Any) -> Constant | Held | int:
        same = [position for position, child in enumerate(items) if child is value]
        named = [position for position in same if keys and keys[position] == name]
        if named or (same and (is_array(value) or not isinstance(value, _CONSTANTS))):
            return (named or same)[0]
        return _constant(value) if isinstance(value, _CONSTANTS) else Held(value)

    return tuple((name, kept(name, value)) for name, value in found.items())


def unflatten(structure: Structure, values: Iterable[Value]) -> Any:
    """The tree of this structure around the values."""
    return _unflatten(structure, iter(values))


def _unflatten(structure: Structure, values: Iterator[Value]) -> Any:
    if isinstance(structure, Branch):
        items = [wrap(next(values)) if child is None else _unflatten(child, values) for child in structure.children]
        return _assembled(structure, items)
    return structure.value if isinstance(structure, Constant | Held) else wrap(next(values), structure or Tensor)


def with_leaves(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The tree of this structure around these very objects."""
    if isinstance(structure, Branch):
        return _assembled(structure, [with_leaves(child, leaves) for child in structure.children])
    return structure.value if isinstance(structure, Constant) else next(leaves)


def _assembled(branch: Branch, items: list[Any]) -> Any:
    """A container of the branch's class. Its constructor has had its say already, and does not run again."""
    kind, keys = branch.kind, branch.keys
    if kind is tuple or kind is list:
        return kind(items)
    if kind is dict:
        return dict(zip(keys or (), items, strict=True))
    if joined := REGISTERED.get(kind, _BY_ATTRIBUTES).unflatten:
        return joined(getattr(branch.attributes[0][1], "value", None), items)
    if keys is None:
        made = tuple.__new__(kind, items)
    elif not issubclass(kind, dict):
        made = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
        for key, item in zip(keys, items, strict=True):
            object.__setattr__(made, key, item)
    else:
        base: Any = OrderedDict if issubclass(kind, OrderedDict) else dict
        made = base.__new__(kind)
        for key, item in zip(keys, items, strict=True):
            base.__setitem__(made, key, item)
    for name, kept in branch.attributes:
        object.__setattr__(made, name, made if kept is None else items[kept] if isinstance(kept, int) else kept.value)
    return made


def leaves_like(structure: Structure, tree: Any, what: str, *, are_gradients: bool = False) -> Iterator[Any]:
    """The leaves of a tree that must have this structure, in the structure's order of keys and fields.

    Among gradients, anything may stand for a constant, and None for any part of the tree.
    """
    if isinstance(structure, Branch):
        children = (
            [None] * len(structure.children) if tree is None and are_gradients else children_like(structure, tree)
        )
        if children is None:
            raise _mismatch(structure, tree, what)
        for inner, child in zip(structure.children, children, strict=True):
            yield from leaves_like(inner, child, what, are_gradients=are_gradients)
    elif not isinstance(structure, Constant):
        if not (is_array(tree) or is_number(tree) or (tree is None and are_gradients)):
            raise _mismatch(structure, tree, what)
        yield tree
    elif not are_gradients and not (isinstance(tree, _CONSTANTS) and tree == structure.value):
        raise _mismatch(structure, tree, what)


def children_like(branch: Branch, tree: Any) -> list[Any] | None:
    """The items of a container in the order of the branch's, if they match."""
    names = branch.keys
    if branch.kind in REGISTERED or not issubclass(branch.kind, dict | tuple | list):
        if type(tree) is not branch.kind:
            return None
        own, items, _ = _parts(tree)
        if names is None or own is None:
            return items if len(items) == len(branch.children) else None
        by_name = dict(zip(own, items, strict=True))
    elif names is not None:
        if not isinstance(tree, dict):
            return None
        by_name = dict(dict.items(tree))
    elif _is_named(tree) and hasattr(branch.kind, "_fields"):
        names, by_name = branch.kind._fields, dict(zip(tree._fields, tuple.__iter__(tree), strict=True))
    else:
        return list(tree) if isinstance(tree, tuple | list) and len(tree) == len(branch.children) else None
    return [by_name[name] for name in names] if by_name.keys() == set(names) else None


def gradients_like(structure: Structure, models: list[Value], tree: Any, what: str) -> list[Value]:
    """The gradients in a tree of this structure. None is absent, as is whatever is given for an integer."""
    leaves = zip(leaves_like(structure, tree, what, are_gradients=True), _are_numbers(structure), models, strict=True)
    return [
        model.no_derivative()
        if leaf is None or model.dtype not in DIFFERENTIABLE
        else unwrap(wrap(unwrap(leaf), Number) if of_number else leaf, model)
        for leaf, of_number, model in leaves
    ]


def _are_numbers(structure: Structure) -> Iterator[bool]:
    if isinstance(structure, Branch):
        for child in structure.children:
            yield from _are_numbers(child)
    elif not isinstance(structure, Constant):
        yield structure is Number


def _mismatch(structure: Structure, tree: Any, what: str) -> ValueError:
    if isinstance(structure, Branch):
        expected = _container(structure.kind, structure.keys, len(structure.children))
    else:
        expected = structure.text if isinstance(structure, Constant) else "a tensor"
    if isinstance(tree, tuple | list | dict):
        found = _container(type(tree), tree if isinstance(tree, dict) else None, len(tree))
    else:
        found = "a tensor" if is_array(tree) else repr(tree)
    return ValueError(f"{what} differ in structure: expected {expected}, found {found}")


def _container(kind: type, keys: Iterable[object] | None, length: int) -> str:
    if keys is None and hasattr(kind, "_fields"):
        return f"a {kind.__name__} with the fields {list(kind._fields)}"
    return f"a {kind.__name__} of {length}" if keys is None else f"a {kind.__name__} with the keys {list(keys)}"


class Results:
    """Remembers the structure of what a function returned, while its values pass through Rust."""

    structure: Structure = None

    def flatten(self, tree: Any) -> list[Value]:
        self.structure, values = flatten(tree)
        return values

    def unflatten(self, values: list[Value]) -> Any:
        return unflatten(self.structure, values)


def paths(structure: Structure, above: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """The keys, field names and positions that lead to each leaf."""
    if isinstance(structure, Branch):
        names: Any = structure.keys or getattr(structure.kind, "_fields", None) or range(len(structure.children))
        for name, child in zip(names, structure.children, strict=True):
            yield from paths(child, (*above, name))
    elif not isinstance(structure, Constant):
        yield above
