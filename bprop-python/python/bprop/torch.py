"""bprop's functions in PyTorch: `bprop.torch.wrap(f)`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ._native import stamp
from ._programs import Program, name_of, remember, spec_of, traced
from ._torch_autograd import Wrapped, call, is_transforming
from ._torch_kernel import count_modes, exchange
from ._tree import Structure, flatten_foreign, with_leaves

__all__ = ["wrap"]


def wrap(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, a function of bprop's tensors, as one of PyTorch's on the CPU, with derivatives from bprop's rules.

    It works with autograd to any order and in both modes, with `torch.func`, and under `torch.compile`. As under `jit`,
    arguments and results are trees, and `f` runs once for each signature, on tensors without data. Every tensor of
    PyTorch's that `f` uses must be an argument.
    """
    programs: dict[object, Program] = {}

    def find(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Program, list[torch.Tensor]]:
        plain = tuple(map(_settled, arguments)), {name: _settled(item) for name, item in keywords.items()}
        structure, inputs = flatten_foreign(plain)
        for x in inputs:
            _require_readable(name_of(f), x)
        signature = (stamp(), structure, *[(x.dtype, *map(int, x.shape)) for x in inputs])
        return programs.get(signature) or remember(programs, signature, _traced(f, structure, inputs)), inputs

    def in_general(*arguments: Any, **keywords: Any) -> Any:
        program, inputs = find(arguments, keywords)
        return with_leaves(program.result, iter(call(program, inputs)))

    # Dynamo cannot follow the tracing of `f`. What comes after Dynamo runs this function, and sees an operator.
    opaque = torch.compiler.nonstrict_trace(in_general)

    @functools.wraps(f)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        if is_dynamo_compiling():
            return opaque(*arguments, **keywords)
        # Most calls have only plain tensors, and need no look at their structure.
        quick = None if keywords or is_transforming() or count_modes() else exchange.signature(arguments)
        if quick is None:
            return in_general(*arguments, **keywords)
        program = programs.get(quick) or remember(programs, quick, find(arguments, {})[0])
        outputs = Wrapped.apply(program, torch.is_grad_enabled(), *arguments)
        return outputs[0] if program.result is None else with_leaves(program.result, iter(outputs))

    return wrapped


def _settled(item: Any) -> Any:
    """Under `torch.compile`, a number that has changed is symbolic. Reading it compiles once for each value."""
    return int(item) if isinstance(item, torch.SymInt) else float(item) if isinstance(item, torch.SymFloat) else item


def _require_readable(name: str, x: Any) -> None:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"{name}: expected a torch.Tensor, not a {type(x).__module__}.{type(x).__name__}")
    if not x.is_cpu:
        raise ValueError(f"{name}: a tensor is on the device {x.device}, and bprop runs on the CPU; use `.cpu()`")
    if x.layout != torch.strided or x.is_nested:
        raise TypeError(f"{name}: takes dense tensors, not {'a nested one' if x.is_nested else x.layout}")


def _traced(f: Callable[..., Any], structure: Structure, inputs: list[torch.Tensor]) -> Program:
    specs = [spec_of(name_of(f), str(x.dtype).removeprefix("torch."), x.shape) for x in inputs]
    with _RefusingCaptures(name_of(f)):
        return traced(f, structure, specs)


class _RefusingCaptures(torch.overrides.TorchFunctionMode):
    """A captured tensor would become a constant, with no gradient and an old value, even if it needs none today."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__array__:
            raise TypeError(f"{self.name}: uses a torch.Tensor that is not an argument, and would lose its gradient")
        return function(*args, **(kwargs or {}))
