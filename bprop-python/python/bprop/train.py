"""Optimisers over a tree of parameters, and safetensors files. They are those of the Rust crate."""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar, overload

from . import _native, tree
from ._tensor import Tensor, unwrap, wrap
from ._tree import Branch, Constant, Structure, flatten, gradients_like, leaves_like, unflatten

__all__ = ["Adam", "Optimizer", "Sgd", "clip_by_norm", "cosine_rate", "load", "save"]

Tree = TypeVar("Tree")
Path = str | os.PathLike[str]


def _places(structure: Structure) -> Iterator[tuple[int | str, ...]]:
    """What sorts the leaves, so that a saved state fits them whatever the order of a dict's keys."""
    if isinstance(structure, Branch):
        for position, child in enumerate(structure.children):
            step = str(structure.keys[position]) if structure.keys and issubclass(structure.kind, dict) else position
            yield from ((step, *below) for below in _places(child))
    elif not isinstance(structure, Constant):
        yield ()


class Optimizer:
    """The state of gradient descent. It is a tree that never changes, so it can pass through `jit` and be saved."""

    _name: str
    _structure: Structure
    _order: tuple[int, ...]
    rate: Tensor

    def __init__(self, parameters: Any, *settings: float) -> None:
        self._structure, weights = flatten(parameters)
        self._order = tuple(sorted(range(len(weights)), key=list(_places(self._structure)).__getitem__))
        # The other attributes have the names that the Rust crate saves them under.
        for name, value in _native.training.start(self._name, settings, [weights[at] for at in self._order]):
            setattr(self, name, wrap(value))

    def __init_subclass__(cls) -> None:
        tree.register(cls, static=["_structure", "_order"])

    def step(self, parameters: Tree, gradients: Any) -> tuple[Tree, Self]:
        """The parameters after one step, and the optimiser for the next."""
        what = "the parameters and those of the optimiser"
        weights = list(map(unwrap, leaves_like(self._structure, parameters, what)))
        slopes = gradients_like(self._structure, weights, gradients, "the parameters and their gradients")
        structure, state = flatten(self)
        ordered = ([values[at] for at in self._order] for values in (weights, slopes))
        moved, state = _native.training.step(self._name, state, *ordered)
        by_place = dict(zip(self._order, moved, strict=True))
        return unflatten(self._structure, (by_place[at] for at in range(len(moved)))), unflatten(structure, state)

    def with_rate(self, rate: Any) -> Self:
        """The optimiser with another learning rate, which may be a tensor."""
        changed = copy.copy(self)
        changed.rate = Tensor(rate, "float64").reshape(())
        return changed


class Sgd(Optimizer):
    """Stochastic gradient descent: `velocity = momentum * velocity + gradient`, and `weight -= rate * velocity`."""

    _name = "Sgd"

    def __init__(self, parameters: Any, rate: float, *, momentum: float = 0.0) -> None:
        super().__init__(parameters, rate, momentum)


class Adam(Optimizer):
    """Adam. Each step also shrinks a weight by `rate * weight_decay` of itself, as AdamW does."""

    _name = "Adam"

    def __init__(
        self,
        parameters: Any,
        rate: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, rate, *betas, epsilon, weight_decay)


def clip_by_norm(gradients: Tree, largest: float) -> tuple[Tree, Tensor]:
    """The gradients, scaled down together if their Euclidean norm is above `largest`, and that norm."""
    structure, values = flatten(gradients)
    clipped, norm = _native.training.clip(values, largest)
    return unflatten(structure, clipped), wrap(norm)


def cosine_rate(step: int, peak: float, last: float, steps: int, *, warmup: int = 0) -> float:
    """The rate of a step: up to `peak` in `warmup` steps, and then along half a cosine to `last` at step `steps`."""
    return _native.training.rate((peak, last), (steps, warmup, step))


def save(path: Path, tensors: Any, metadata: Mapping[str, str] | None = None) -> None:
    """Write a tree as a safetensors file, under the names of `tree.named`. If that fails, what was at `path` stays."""
    named = [(name, unwrap(leaf)) for name, leaf in tree.named(tensors).items()]
    _native.training.save(os.fspath(path), named, list((metadata or {}).items()))


@overload
def load(path: Path) -> dict[str, Tensor]: ...
@overload
def load(path: Path, like: Tree) -> Tree: ...
def load(path: Path, like: Any = None) -> Any:
    """The tensors of a file, or of the shards of an index, by name or in a tree `like` the saved one."""
    stored = {name: wrap(value) for name, value in _native.training.load(os.fspath(path))}
    if like is None:
        return stored
    models = {name: Tensor(leaf) for name, leaf in tree.named(like).items()}
    for name in sorted(models.keys() ^ stored.keys()):
        raise ValueError(f"{os.fspath(path)}: `{name}` is only in the {'file' if name in stored else 'tree'}")
    for name, model in models.items():
        found, wanted = (f"{one.dtype}{list(one.shape)}" for one in (stored[name], model))
        if found != wanted:
            raise ValueError(f"{os.fspath(path)}: `{name}` is {found} in the file, and {wanted} in the tree")
    leaves = (stored[name] for name in models)
    return tree.map(lambda _: next(leaves), like)
