"""Optimisers over a tree of parameters, and safetensors files. They are those of the Rust crate."""

import copy
import os
from collections.abc import Mapping
from typing import Any, Self, TypeVar, overload

from . import _native, tree
from ._native import Value
from ._tensor import Tensor, unwrap, wrap
from ._tree import Structure, flatten, gradients_like, leaves_like, with_leaves

__all__ = ["Adam", "Optimizer", "Sgd", "load", "save"]

Tree = TypeVar("Tree")
Path = str | os.PathLike[str]


class Optimizer:
    """The state of gradient descent. It is a tree that never changes, so it can pass through `jit` and be saved."""

    _name: str

    def __init__(self, parameters: Any, *settings: float) -> None:
        self._structure: Structure
        self._structure, weights = flatten(parameters)
        self.state = list(map(wrap, _native.training.start(self._name, settings, weights)))

    def __init_subclass__(cls) -> None:
        tree.register(cls, static=["_structure"])

    def _with(self, state: list[Value]) -> Self:
        changed = copy.copy(self)
        changed.state = list(map(wrap, state))
        return changed

    def step(self, parameters: Tree, gradients: Any) -> tuple[Tree, Self]:
        """The parameters after one step, and the optimiser for the next."""
        what = "the parameters and those of the optimiser"
        weights = list(map(unwrap, leaves_like(self._structure, parameters, what)))
        slopes = gradients_like(self._structure, weights, gradients, "the parameters and their gradients")
        weights, state = _native.training.step(self._name, list(map(unwrap, self.state)), weights, slopes)
        return with_leaves(self._structure, map(wrap, weights)), self._with(state)

    def with_rate(self, rate: Any) -> Self:
        """The optimiser with another learning rate, which may be a tensor."""
        return self._with([unwrap(Tensor(rate, "float64").reshape(())), *map(unwrap, self.state[1:])])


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


def save(path: Path, tensors: Any, metadata: Mapping[str, str] | None = None) -> None:
    """Write a tree as a safetensors file, under the names of `tree.named`. If that fails, what was at `path` stays."""
    named = [(name, unwrap(leaf)) for name, leaf in tree.named(tensors).items()]
    _native.training.save(os.fspath(path), named, list((metadata or {}).items()))


@overload
def load(path: Path) -> dict[str, Tensor]: ...
@overload
def load(path: Path, like: Tree) -> Tree: ...
def load(path: Path, like: Any = None) -> Any:
    """The tensors of a safetensors file by name, or in a tree `like` the saved one, whose leaves they must fit."""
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
