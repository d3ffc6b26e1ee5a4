"""ONNX models as functions of their parameters and their inputs, which every transform takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._native import Value
from ._tensor import Tensor, unwrap, wrap

if not hasattr(_native, "OnnxModel"):
    raise ImportError("this package was built without the feature `onnx` of bprop")

__all__ = ["Model", "load"]

_Operator = Callable[..., Any]


class Model:
    """What `load` returns. `model(params, inputs)` takes two maps by name, and returns one.

    `params` has the float initialisers, but for running statistics and whatever sets a shape. `inputs` and `outputs`
    list names in the order of the file.
    """

    def __init__(self, native: _native.OnnxModel) -> None:
        self._native = native
        self._dtypes = dict(native.inputs())
        self.params: dict[str, Tensor] = _wrapped(native.params())
        self.inputs: list[str] = list(self._dtypes)
        self.outputs: list[str] = native.outputs()

    def __call__(self, params: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """The outputs by name. Numbers and lists take the dtype of their input, which arrays must have already."""
        outputs = self._native.call(_values("params", params), _values("inputs", inputs, self._dtypes))
        return {name: wrap(outputs[name]) for name in self._native.outputs()}

    def save(self, path: str | os.PathLike[str], params: Mapping[str, Any]) -> None:
        """Writes the model with these parameters, and all else as it was read. If that fails, the old file stays."""
        self._native.save(os.fspath(path), _values("params", params))

    def __repr__(self) -> str:
        return repr(self._native)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview, operators: Mapping[str, _Operator] | None = None
) -> Model:
    """Reads a model from a path, or from the bytes of a file that has no external data.

    `operators` adds or replaces operators for this model, by names such as "com.example.Isru". Each takes the inputs
    of its node, with None for one that is left out, and the attributes by keyword. It returns a tensor or a tuple.
    """
    native = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.fsdecode(source)
    return Model(_native.OnnxModel(native, {name: _on_values(f) for name, f in (operators or {}).items()}))


def _wrapped(values: dict[str, Value]) -> dict[str, Tensor]:
    return {name: wrap(value) for name, value in values.items()}


def _values(what: str, named: Mapping[str, Any], dtypes: Mapping[str, str | None] | None = None) -> dict[str, Value]:
    if not isinstance(named, Mapping):
        raise TypeError(f"`{what}` must map names to tensors, and is a {type(named).__name__}")
    return {name: _value(item, dtypes.get(name) if dtypes else None) for name, item in named.items()}


def _value(item: Any, dtype: str | None) -> Value:
    value = unwrap(item)
    # An integer input refuses floats, which it would have to round.
    loses_nothing = dtype is not None and ("f" in dtype or value.dtype == "i64")
    return Tensor(item, dtype)._value if loses_nothing and type(item) in (int, float, list, tuple) else value


def _on_values(operator: _Operator) -> Callable[[list[Value | None], dict[str, Any]], list[Value]]:
    def run(inputs: list[Value | None], attributes: dict[str, Any]) -> list[Value]:
        outputs = operator(*[None if value is None else wrap(value) for value in inputs], **attributes)
        return [unwrap(output) for output in (outputs if isinstance(outputs, tuple | list) else [outputs])]

    return run
