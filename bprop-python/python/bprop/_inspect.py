"""Looking inside: what a rule becomes, and where a NaN comes from."""

import contextlib
import inspect
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._arrays import to_attribute, to_numpy_dtype
from ._check import argument_count
from ._custom import passes_of
from ._primitive import PythonPrimitive
from ._rules import Name, primitive_of


def explain(
    name: Name,
    shapes: Sequence[Sequence[int]] | None = None,
    *,
    attrs: Mapping[str, Any] | None = None,
    wrt: str | Sequence[str] | None = None,
    dtype: Any = None,
) -> str:
    """A page on a primitive's rule: which one resolves and why, its formulas, what the tape saves, and what fuses.

        print(bprop.explain("MatMul", [(2, 3), (4, 3)], attrs={"transpose_b": True}, wrt="x"))

    `shapes` has one for each input tensor; without it, a sample is taken. `dtype` is that of the float inputs.
    A function under `custom_gradient` is explained too, on vectors unless there are `shapes`.
    """
    extents = None if shapes is None else [[operator.index(extent) for extent in shape] for shape in shapes]
    if any(not 0 <= extent < 2**63 for shape in extents or () for extent in shape):
        raise ValueError(f"an extent is negative or too large in {shapes}")
    if passes := passes_of(name):
        import numpy as np

        assert callable(name), "it is a function"
        zeros = [np.zeros(shape, to_numpy_dtype(dtype or "f64")) for shape in extents or [[3]] * argument_count(name)]
        return _native.explain_custom(*passes(tuple(zeros), dict(attrs or {}))[:3])
    declared = primitive_of(name)
    defaults = declared.defaults if isinstance(declared, PythonPrimitive) else {}
    attributes = [(key, to_attribute(key, value)) for key, value in (defaults | dict(attrs or {})).items()]
    inputs = [wrt] if isinstance(wrt, str) else wrt
    return _native.explain(declared.declaration, extents, attributes, inputs, to_attribute("dtype", dtype))


@contextlib.contextmanager
def detect_anomalies() -> Iterator[None]:
    """A context in which the first NaN or infinity, forward or backward, raises a `ValueError`.

    It names the primitive and the line that called it, and for a gradient also the input and the rule. It holds for
    this thread or asyncio task, also under `jit`. Nothing is fused meanwhile, so it is slow.
    """
    was_on = _native.set_anomaly_detection(True)
    try:
        yield
    finally:
        _native.set_anomaly_detection(was_on)


def calling_line() -> str:
    """The innermost line that is running outside this package and NumPy."""
    frame = inspect.currentframe()
    packages = (f"{__package__}.", "numpy.")
    while frame is not None and f"{frame.f_globals.get('__name__')}.".startswith(packages):
        frame = frame.f_back
    return "an unknown line" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"
