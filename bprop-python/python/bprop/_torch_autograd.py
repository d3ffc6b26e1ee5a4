"""Programs as functions of PyTorch's autograd. Each derivative calls another program, so every order works."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ._arrays import DIFFERENTIABLE
from ._native import Exported, Taped
from ._programs import Positions, Program, at, given, once, placed
from ._torch_kernel import Tensors, count_modes, exchange, run

is_transforming = torch._C._are_functorch_transforms_active


def call(program: Program, inputs: Sequence[torch.Tensor]) -> Tensors:
    """The outputs of a program, with all their derivatives."""
    function: Any = Transformed if is_transforming() or count_modes() else Wrapped
    outputs: Tensors = function.apply(program, torch.is_grad_enabled(), *inputs)
    return outputs


# The arguments of both functions that come before the tensors.
_NO_GRADIENTS = (None, None)


class _Reverse:
    """What to save for the gradients of some inputs of a program, and how to find them."""

    def __init__(self, program: Program, needs: Positions) -> None:
        self.program = program
        self.needs = needs
        self.derived: dict[object, Any] = {}
        # Both lists count through the inputs and then the outputs.
        self.kept_for_tape: list[int] = []
        self.kept: list[int] = list(range(len(program.inputs)))
        self.taped: Taped | None = None
        self.direct: Program | None = None
        # A missing gradient is an error only once it is wanted, and `pullback` raises it then.
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            kept, rest = program.native.reverse(needs)
            if isinstance(rest, Exported):
                self.kept, self.direct = kept, Program(f"vjp({program.name})", rest)
            else:
                # Inner values have no place in PyTorch's graph, so a higher derivative computes them again from these.
                reads = program.pullback(needs, tuple(range(len(program.floats)))).native.reads()
                self.kept, self.kept_for_tape, self.taped = sorted(set(self.kept) & set(reads)), kept, rest
        self.keeps_inputs = self.kept == list(range(len(program.inputs)))

    @once
    def pullback(self, present: Positions) -> Program:
        """From the kept values and the douts that are `present` to the gradients."""
        if self.direct:
            return self.direct.taking((*range(len(self.kept)), *(len(self.kept) + dout for dout in present)))
        whole = self.program.pullback(self.needs, present)
        positions = (*self.kept, *range(len(self.program.inputs), len(whole.inputs)))
        if not set(whole.native.reads()) <= set(positions):
            raise RuntimeError(f"{self.program.name}: without some douts, a rule reads what it otherwise does not")
        return whole.taking(positions)

    def by_a_call(self, kept: Tensors, all_douts: Sequence[Any]) -> tuple[Any, ...]:
        """The gradients, with derivatives of their own."""
        douts = at(all_douts, self.program.floats)
        present = given(douts)
        return call(self.pullback(present), (*kept, *at(douts, present))) if present else (None,) * len(self.needs)

    def from_tape(self, tape: Tensors, all_douts: Sequence[Any]) -> Tensors | None:
        """The gradients from what the forward pass left, if that is still there."""
        assert self.taped
        kept, inner, remainder = tape[: len(self.kept_for_tape)], tape[len(self.kept_for_tape) :], None
        if self.taped.has_remainder:
            # A hook on saved tensors may have replaced the holder.
            inner, remainder = inner[:-1], getattr(inner[-1], "bprop_remainder", None)
            if remainder is None:
                return None
        return exchange.backward(self.taped, kept, inner, remainder, tuple(at(all_douts, self.program.floats)))


@once
def _reverse(program: Program, needs_input_grad: tuple[bool, ...]) -> _Reverse | None:
    needs = tuple(position for position, needed in enumerate(needs_input_grad[len(_NO_GRADIENTS) :]) if needed)
    return _Reverse(program, needs) if needs and program.floats else None


def _record(ctx: Any, program: Program, reverse: _Reverse | None, inputs: Tensors, outputs: Tensors) -> None:
    ctx.reverse = reverse
    # An unused output then adds nothing, even to an infinite slope.
    ctx.set_materialize_grads(False)
    if forward_ad._current_level >= 0:
        ctx.program = program
        ctx.save_for_forward(*inputs)
    if reverse:
        ctx.save_for_backward(*(inputs if reverse.keeps_inputs else at(inputs + outputs, reverse.kept)))


def _backward(ctx: Any, *douts: Any) -> Any:
    reverse, saved = ctx.reverse, ctx.saved_tensors
    # Whether nothing differentiates or traces this pass in its turn.
    is_last = not (torch.is_grad_enabled() or forward_ad._current_level >= 0 or is_transforming() or count_modes())
    found = None
    if is_last and reverse.direct:
        found = exchange.run(reverse.direct.native, saved + douts)
    elif is_last and len(saved) > len(reverse.kept):
        found = reverse.from_tape(saved[len(reverse.kept) :], douts)
    found = found or reverse.by_a_call(saved[: len(reverse.kept)], douts)
    count = len(reverse.program.inputs)
    return _NO_GRADIENTS + (found if len(found) == count else tuple(placed(found, reverse.needs, count)))


def _jvp(ctx: Any, _program: None, _records: None, *tangents: Any) -> Any:
    program, moving = ctx.program, given(tangents)
    moving = tuple(position for position in moving if program.inputs[position][0] in DIFFERENTIABLE)
    found = call(program.pushforward(moving), (*ctx.saved_tensors, *at(tangents, moving)))
    return tuple(placed(found, program.floats, len(program.outputs)))


class Wrapped(torch.autograd.Function):
    """The quick form, whose forward pass also leaves the inner values that the rules read."""

    @staticmethod
    def forward(ctx: Any, program: Program, records: bool, *inputs: torch.Tensor) -> Tensors:
        reverse = _reverse(program, ctx.needs_input_grad) if records else None
        found = exchange.forward(reverse.taped, inputs) if reverse and reverse.taped else None
        if not (found and reverse):
            outputs = exchange.run(program.native, inputs) or run(program, inputs)
            _record(ctx, program, reverse, inputs, outputs)
            return outputs
        results, remainder = found
        outputs, inner = results[: len(program.outputs)], list(results[len(program.outputs) :])
        if remainder:
            # As part of a saved tensor, it is freed when those are.
            inner.append(torch.empty(0, device="cpu"))
            vars(inner[-1])["bprop_remainder"] = remainder
        _record(ctx, program, reverse, inputs, outputs)
        ctx.save_for_backward(*at(inputs + outputs, reverse.kept + reverse.kept_for_tape), *inner)
        return outputs

    backward = staticmethod(_backward)
    jvp = staticmethod(_jvp)


class Transformed(torch.autograd.Function):
    """The form that `torch.func` and `torch.compile` need, which can save only inputs and outputs."""

    @staticmethod
    def forward(program: Program, records: bool, *inputs: torch.Tensor) -> Tensors:
        return run(program, inputs)

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], outputs: Tensors) -> None:
        program, _, *inputs = arguments
        _record(ctx, program, _reverse(program, ctx.needs_input_grad), tuple(inputs), outputs)

    backward = staticmethod(_backward)
    jvp = staticmethod(_jvp)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], program: Program, _: bool, *inputs: torch.Tensor) -> Any:
        return call(program.batched(axes[len(_NO_GRADIENTS) :], int(info.batch_size)), inputs), 0
