"""Traced functions of flat lists of tensors, and those that another framework's transforms derive from them."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _native
from ._arrays import DIFFERENTIABLE, NUMPY_NAMES, dtype_name
from ._batching import vmap
from ._native import Exported, Value
from ._tensor import wrap
from ._tree import Structure, flatten, unflatten

# A dtype and a shape.
Spec = tuple[str, Sequence[int]]
# In ascending order.
Positions = tuple[int, ...]

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MOST_SIGNATURES = 1024
_draws = random.Random(0)


def once(method: Callable[Concatenate[Any, _P], _R]) -> Callable[Concatenate[Any, _P], _R]:
    """Keeps a method's results in the `derived` of its object, so that they go when that does."""

    def remembering(self: Any, /, *arguments: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            found: _R = self.derived[method, arguments]
        except KeyError:
            found = self.derived[method, arguments] = method(self, *arguments, **keywords)
        return found

    return remembering


def at(items: Sequence[_R], positions: Iterable[int]) -> list[_R]:
    """The items at some positions."""
    return [items[position] for position in positions]


def placed(items: Iterable[_R], positions: Iterable[int], count: int) -> list[_R | None]:
    """A list of `count` with the items at these positions, and None elsewhere."""
    found = dict(zip(positions, items, strict=True))
    return [found.get(position) for position in range(count)]


def given(items: Iterable[object]) -> Positions:
    """The positions of the items that are not None."""
    return tuple([position for position, item in enumerate(items) if item is not None])


class Program:
    """A function of tensors of fixed dtypes and shapes. Each of its derivatives is a program again."""

    # How the outputs of a user's function make up its result.
    result: Structure = None

    def __init__(self, name: str, native: Exported) -> None:
        self.name = name
        self.native = native
        self.inputs: Sequence[Spec] = native.inputs
        self.outputs: Sequence[Spec] = native.outputs
        # The outputs that have derivatives. Tangents and douts are listed for these alone.
        self.floats = tuple([position for position, (dtype, _) in enumerate(self.outputs) if dtype in DIFFERENTIABLE])
        # The inputs in which it is known to be linear, and the program and inputs that it is the pushforward of.
        self.linear: Positions = ()
        self.pushes: tuple[Program, Positions] | None = None
        self.derived: dict[object, Any] = {}

    def __repr__(self) -> str:
        return self.name

    def _derive(self, kind: str, f: Callable[[list[Value]], list[Value]], inputs: Sequence[Spec]) -> Program:
        return Program(f"{kind}({self.name})", self.native.derive(f, inputs))

    def _varying(self, inputs: list[Value], positions: Positions) -> Callable[[list[Value]], list[Value]]:
        """The float outputs, as a function of some of the inputs."""

        def f(variables: list[Value]) -> list[Value]:
            replaced = dict(zip(positions, variables, strict=True))
            return at(self.native.call([replaced.get(*pair) for pair in enumerate(inputs)]), self.floats)

        return f

    @once
    def pullback(self, needs: Positions, present: Positions) -> Program:
        """From the inputs and the douts that are `present` to the gradients of the inputs at `needs`."""
        count = len(self.inputs)

        def pull(values: list[Value]) -> list[Value]:
            outputs, pullback = _native.vjp(self._varying(values[:count], needs), at(values, needs))
            douts = zip(placed(values[count:], present, len(outputs)), outputs, strict=True)
            return pullback.apply([dout or output.no_derivative() for dout, output in douts])

        program = self._derive("vjp", pull, [*self.inputs, *at(at(self.outputs, self.floats), present)])
        program.linear = tuple(range(count, len(program.inputs)))
        return program

    @once
    def pushforward(self, moving: Positions) -> Program:
        """From the inputs and the tangents of those at `moving` to the tangents of the float outputs."""
        count = len(self.inputs)

        def push(values: list[Value]) -> list[Value]:
            return _native.jvp(self._varying(values[:count], moving), at(values, moving), values[count:])[1]

        program = self._derive("jvp", push, [*self.inputs, *at(self.inputs, moving)])
        program.linear, program.pushes = tuple(range(count, len(program.inputs))), (self, moving)
        return program

    @once
    def taking(self, positions: Positions) -> Program:
        """This program with only some of its inputs. The others are absent: zeros that add nothing."""
        if len(positions) == len(self.inputs):
            return self

        def partial(values: list[Value]) -> list[Value]:
            return self.native.call(placed(values, positions, len(self.inputs)))

        return Program(self.name, self.native.derive(partial, at(self.inputs, positions)))

    @once
    def batched(self, axes: tuple[int | None, ...], size: int) -> Program:
        """This program for inputs that have one more axis at `axes`, which comes first in each output."""

        def one(*inputs: Any) -> list[Any]:
            return list(map(wrap, self.native.call(flatten(inputs)[1])))

        def all_at_once(values: list[Value]) -> list[Value]:
            return flatten(vmap(one, in_axes=axes)(*map(wrap, values)))[1]

        inputs = [
            (dtype, shape if axis is None else (*shape[:axis], size, *shape[axis:]))
            for (dtype, shape), axis in zip(self.inputs, axes, strict=True)
        ]
        program = self._derive("vmap", all_at_once, inputs)
        program.linear = self.linear
        return program


def name_of(f: Callable[..., Any]) -> str:
    """What errors and the other framework's graphs call a function."""
    return str(getattr(f.func if isinstance(f, functools.partial) else f, "__name__", type(f).__name__))


def spec_of(name: str, dtype: str, shape: Iterable[Any]) -> Spec:
    """`dtype` is NumPy's name for it."""
    if dtype not in NUMPY_NAMES.values():
        raise TypeError(f"{name}: the dtype {dtype} is not supported; use one of {', '.join(NUMPY_NAMES.values())}")
    return dtype_name(dtype), tuple(map(int, shape))


def traced(
    f: Callable[..., Any],
    structure: Structure,
    inputs: Sequence[Spec],
    finish: Callable[[Value], Value] = lambda output: output,
) -> Program:
    """`f` for positional and keyword arguments of this structure. Each output passes through `finish`."""
    result: Structure = None

    def flat(values: list[Value]) -> list[Value]:
        nonlocal result
        arguments, keywords = unflatten(structure, values)
        result, outputs = flatten(f(*arguments, **keywords))
        return list(map(finish, outputs))

    program = Program(name_of(f), Exported(flat, inputs))
    program.result = result
    return program


def remember(programs: dict[object, _R], signature: object, program: _R) -> _R:
    """Adds a program to those of one function, of which one at random goes if they are too many."""
    if len(programs) >= _MOST_SIGNATURES:
        programs.pop(_draws.choice(list(programs)), None)
    return programs.setdefault(signature, program)
