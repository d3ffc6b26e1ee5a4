"""Runs programs on PyTorch's tensors: directly if they are plain memory, and otherwise as operators."""

import contextlib
import ctypes
import functools
import itertools
import threading
from typing import Any

import torch

from ._arrays import NUMPY_NAMES
from ._native import Exchange, use_openmp
from ._programs import Program, once

Tensors = tuple[torch.Tensor, ...]

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"{__package__}.torch needs a later PyTorch than {torch.__version__}")

exchange = Exchange(torch.Tensor.__dlpack_c_exchange_api__, [torch.Tensor, torch.nn.Parameter])

# PyTorch's threads spin for milliseconds after each of its ops, so our work goes to them where it can.
if torch.backends.openmp.is_available():
    with contextlib.suppress(AttributeError, OSError):
        use_openmp(ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value or 0)

# Nonzero while something watches each operator, as `torch.compile` and `make_fx` do, and so must see ours.
count_modes = torch._C._len_torch_dispatch_stack

_NAMESPACE = str(__package__).replace(".", "_")
# An operator's argument cannot be a program, so it is a name. A compiled graph may use one at any time, so they stay.
_named: dict[str, Program] = {}
_serials = itertools.count()
_defining = threading.Lock()


def run(program: Program, inputs: Tensors) -> Tensors:
    """The outputs of a program, of which autograd knows nothing."""
    if not program.outputs:
        return ()
    outputs = None if count_modes() else exchange.run(program.native, inputs)
    if outputs is None:
        with _defining:
            operator = _operator(len(inputs), len(program.outputs))
        outputs = operator(*inputs, _name(program))
    return (outputs,) if isinstance(outputs, torch.Tensor) else tuple(outputs)


@once
def _name(program: Program) -> str:
    # Compiled now, so that a mistake is raised where the call is traced.
    program.native.reads()
    # The outputs are part of it because PyTorch's caches on disk take equal names for equal shapes.
    name = f"{program.name} #{next(_serials)} -> {program.outputs}"
    _named[name] = program
    return name


@functools.cache
def _operator(inputs: int, outputs: int) -> Any:
    """One for each number of tensors, since batched gradients can loop only over operators that take no lists."""
    parameters = ", ".join([*(f"Tensor x{position}" for position in range(inputs)), "str program"])
    schema = f"({parameters}) -> ({', '.join(['Tensor'] * outputs)})"
    operator = torch.library.custom_op(f"{_NAMESPACE}::run_{inputs}_{outputs}", _kernel, mutates_args=(), schema=schema)
    operator.register_fake(_shapes)
    return operator


def _kernel(*arguments: Any) -> Any:
    program, inputs = _named[arguments[-1]], arguments[:-1]
    outputs = exchange.run(program.native, inputs)
    if outputs is None:
        plain = tuple(x.as_subclass(torch.Tensor).clone() for x in inputs)
        outputs = exchange.run(program.native, plain)
    if outputs is None:
        raise ValueError(f"{program.name}: takes dense tensors on the CPU, within the limits on a tensor's size")
    # Inductor relies on this alignment.
    return _returned([y.clone() if y.data_ptr() % 16 else y for y in outputs])


def _shapes(*arguments: Any) -> Any:
    specs = _named[arguments[-1]].outputs
    return _returned(
        [torch.empty(shape, dtype=getattr(torch, NUMPY_NAMES[dtype]), device="cpu") for dtype, shape in specs]
    )


def _returned(outputs: list[torch.Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
