"""A primitive of one's own, with a forward pass on NumPy data."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from . import _native
from ._arrays import dtype_name, from_array, to_array, to_numpy_dtype
from ._native import Value
from ._rules import Bprop, place_of, register
from ._tensor import Primitive, unwrap, wrap

Function = Callable[..., Any]
_Native = tuple[list[int], str]


class Spec(NamedTuple):
    """The shape and dtype of an array, as a shape function takes and returns them."""

    shape: tuple[int, ...]
    dtype: Any


class _Passes:
    """What the engines call. Each method takes the values of the attributes first."""

    def __init__(self, forward: Function, shape: Function | None, compose: Function | None, outputs: int) -> None:
        self.forward, self.shape, self.compose, self.outputs = forward, shape, compose, outputs
        self.tangent: Function | None = None
        self.names: list[str] = []

    def _call(self, function: Function, what: str, attributes: list[Any], arguments: Sequence[Any]) -> Sequence[Any]:
        """A function gets the attributes that it names."""
        keywords = dict(zip(self.names, attributes, strict=True))
        if keywords:
            parameters = inspect.signature(function).parameters
            if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
                keywords = {name: value for name, value in keywords.items() if name in parameters}
        result = function(*arguments, **keywords)
        if self.outputs == 1:
            return [result]
        if not isinstance(result, tuple | list) or isinstance(result, Spec) or len(result) != self.outputs:
            raise TypeError(f"{what} must return a tuple of {self.outputs} outputs")
        return result

    def infer(self, attributes: list[Any], inputs: list[_Native]) -> list[_Native]:
        import numpy as np

        specs = [Spec(tuple(shape), to_numpy_dtype(dtype)) for shape, dtype in inputs]
        floats = [spec.dtype for spec in specs if spec.dtype.kind in "fc"] or [np.float64]
        if self.shape is None:
            if len(set(floats)) > 1:
                raise TypeError(f"takes floats of one dtype, not {' and '.join(sorted(set(map(str, floats))))}")
            found: Sequence[Any] = [np.broadcast_shapes(*(spec.shape for spec in specs))] * self.outputs
        else:
            found = self._call(self.shape, "`shape`", attributes, specs)
        return [_native_spec(one if hasattr(one, "dtype") else Spec(one, floats[0])) for one in found]

    def run(self, attributes: list[Any], call: tuple[list[Value], list[_Native]]) -> list[Value]:
        import numpy as np

        inputs, specs = call
        results = self._call(self.forward, "the forward pass", attributes, list(map(to_array, inputs)))
        outputs = []
        for array, (shape, dtype) in zip(map(np.asarray, results), specs, strict=True):
            if list(array.shape) != shape or not np.can_cast(array.dtype, to_numpy_dtype(dtype), "same_kind"):
                expected = f"{to_numpy_dtype(dtype)}{shape}"
                raise ValueError(
                    f"the forward pass gives {array.dtype}{list(array.shape)}, but `shape` says {expected}"
                )
            outputs.append(from_array(array, dtype))
        return outputs

    def composed(self, attributes: list[Any], inputs: list[Value]) -> list[Value] | None:
        return self._traced(self.compose, "`compose`", attributes, inputs)

    def tangents(self, attributes: list[Any], arguments: list[Value]) -> list[Value] | None:
        return self._traced(self.tangent, "the tangent", attributes, arguments)

    def _traced(self, f: Function | None, what: str, attributes: list[Any], values: list[Value]) -> list[Value] | None:
        return None if f is None else list(map(unwrap, self._call(f, what, attributes, list(map(wrap, values)))))


def _native_spec(spec: Any) -> _Native:
    shape = [operator.index(extent) for extent in spec.shape]
    if any(extent < 0 for extent in shape):
        raise ValueError(f"`shape` gives a negative extent: {shape}")
    return shape, dtype_name(spec.dtype)


class PythonPrimitive(Primitive):
    """What `primitive` returns: a function of tensors, which takes its rule and its tangent by decorators."""

    def __init__(self, form: SimpleNamespace, passes: _Passes, defaults: dict[str, Any]) -> None:
        super().__init__(form.name, _native.declare(form, passes))
        self.__name__, self.__doc__ = form.name, form.doc
        self.defaults, self.is_elementwise, self._passes = defaults, form.elementwise, passes

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if len(inputs) > len(self.inputs):
            raise TypeError(f"{self.name}: takes {len(self.inputs)} inputs, not {len(inputs)}")
        return self.apply(inputs, self.defaults | keywords)

    def __repr__(self) -> str:
        return f"<bprop.primitive {self.declaration}>"

    def rule(self, function: Bprop) -> Bprop:
        """Make `function` the rule. It is written as for `register`: `(*inputs, out, dout)` to the gradients."""
        return register(self)(function)

    def tangent(self, function: Bprop) -> Bprop:
        """Make `function` the forward derivative: `(*inputs, *tangents)` to the tangents of the outputs."""
        self._passes.tangent = function
        _native.forget_plans()
        return function


def _parameters(forward: Function) -> tuple[list[str], list[str], dict[str, Any]]:
    """The inputs, the attributes, and the defaults of those."""
    if (count := getattr(forward, "nin", None)) is not None:
        return ["x"] if count == 1 else [f"x{position}" for position in range(count)], [], {}
    parameters = inspect.signature(forward).parameters.values()
    if any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in parameters):
        raise TypeError("a forward pass names each input and attribute, with no * or **")
    attributes = [one for one in parameters if one.kind is one.KEYWORD_ONLY or one.default is not one.empty]
    defaults = {one.name: one.default for one in attributes if one.default is not one.empty}
    return [one.name for one in parameters if one not in attributes], [one.name for one in attributes], defaults


def primitive(
    forward: Function | None = None,
    shape: Function | None = None,
    *,
    rule: Function | None = None,
    tangent: Function | None = None,
    compose: Function | None = None,
    outputs: int | None = None,
    linear: Sequence[str | Sequence[str]] = (),
    no_grad: Sequence[str] = (),
    domain: Mapping[str, tuple[float, float]] | None = None,
    name: str | None = None,
) -> Any:
    """Make a primitive of a function from NumPy arrays to NumPy arrays. It also serves as a decorator.

        j0 = bprop.primitive(scipy.special.j0, rule=lambda x, out, dout: -dout * j1(x))

    The parameters of `forward` are the inputs, but for those that are keyword-only or have a default: the attributes.
    `shape` takes a `Spec` for each input, and returns a `Spec` or a shape for each output. Without it, the primitive
    is element-wise and its inputs broadcast. `compose` says the same as `forward` in `ops`, and then supplies forward
    mode and the higher orders. Each item of `linear` names the inputs in which the outputs are jointly linear.
    """
    if forward is None:
        options = {"rule": rule, "tangent": tangent, "compose": compose, "outputs": outputs, "linear": linear}
        return functools.partial(primitive, shape=shape, no_grad=no_grad, domain=domain, name=name, **options)  # type: ignore[arg-type]
    inputs, attributes, defaults = _parameters(forward)
    name = name or getattr(forward, "__name__", type(forward).__name__)
    sets = [[one] if isinstance(one, str) else one for one in ([linear] if isinstance(linear, str) else linear)]
    constants, domain = [no_grad] if isinstance(no_grad, str) else no_grad, domain or {}
    for unknown in {*constants, *domain, *(member for members in sets for member in members)} - {*inputs}:
        raise ValueError(f"{name}: no input `{unknown}` among {inputs}")
    count = getattr(forward, "nout", 1) if outputs is None else operator.index(outputs)
    if count < 1 or not inputs:
        raise ValueError(f"{name}: a primitive has at least one input and one output")
    file, line = place_of(forward)
    form = SimpleNamespace(
        name=name,
        doc=inspect.getdoc(forward) or "",
        file=file,
        line=line,
        inputs=[(one, one not in constants, tuple(domain[one]) if one in domain else None) for one in inputs],
        attributes=attributes,
        outputs=["out"] if count == 1 else [str(position) for position in range(count)],
        linear=[[inputs.index(member) for member in members] for members in sets],
        elementwise=shape is None,
        has_meaning=compose is not None,
    )
    passes = _Passes(forward, shape, compose, count)
    passes.names, passes.tangent = attributes, tangent
    made = PythonPrimitive(form, passes, defaults)
    if rule is not None:
        made.rule(rule)
    return made
