"""bprop's functions in JAX: `bprop.jax.wrap(f)`.

One primitive of JAX's runs a program, and each of its rules binds it again on a program derived from that one.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from numpy.typing import NDArray

from ._arrays import DIFFERENTIABLE, NUMPY_NAMES, from_array, to_array
from ._native import Value, copy_to_capsule, from_capsule, stamp
from ._programs import Program, Spec, at, given, name_of, placed, remember, spec_of, traced
from ._tensor import DLPACK_CPU
from ._tensor import wrap as _tensor
from ._tree import flatten_foreign, with_leaves

__all__ = ["wrap"]


def wrap(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, a function of bprop's tensors, as one of JAX's arrays on the CPU, with derivatives from bprop's rules.

    It works under `jax.jit`, `grad`, `jvp` and `vmap`, nested in any way. As under bprop's `jit`, arguments and results
    are trees, and `f` runs once for each signature, on tensors without data.
    """
    programs: dict[object, Program] = {}

    @functools.wraps(f)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        structure, leaves = flatten_foreign((arguments, keywords))
        inputs = [x if isinstance(x, jax.Array) else jnp.array(np.asarray(x)) for x in leaves]
        signature = (stamp(), structure, jax.dtypes.canonicalize_dtype(float), *[(x.dtype, x.shape) for x in inputs])
        program = programs.get(signature)
        if program is None:
            specs = [spec_of(name_of(f), str(x.dtype), x.shape) for x in inputs]
            program = remember(programs, signature, traced(f, structure, specs, _in_a_dtype_of_jax))
        return with_leaves(program.result, iter(_call(program, inputs)))

    return wrapped


def _in_a_dtype_of_jax(output: Value) -> Value:
    """JAX has no dtypes of 64 bits, unless they are turned on."""
    own = NUMPY_NAMES[output.dtype]
    allowed = jax.dtypes.canonicalize_dtype(own)
    return output if allowed == own else _tensor(output).astype(allowed)._value


_primitive = Primitive(str(__package__))
_primitive.multiple_results = True


def _call(program: Program, inputs: Sequence[Any]) -> list[Any]:
    return list(_primitive.bind(*inputs, program=program))


def _abstracts(specs: Sequence[Spec]) -> list[Any]:
    return [jax.core.ShapedArray(tuple(shape), np.dtype(NUMPY_NAMES[dtype])) for dtype, shape in specs]


class _Result:
    """A capsule, in the form that NumPy takes."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU


def _run(program: Program, inputs: Sequence[Any]) -> list[NDArray[Any]]:
    # NumPy's DLPack knows no bfloat16.
    lent = [
        copy_to_capsule(from_array(x), True) if dtype == "bf16" else np.asarray(x).__dlpack__(max_version=(1, 0))
        for x, (dtype, _) in zip(inputs, program.inputs, strict=True)
    ]
    return [
        to_array(from_capsule(capsule, True, None)) if dtype == "bf16" else np.from_dlpack(_Result(capsule))
        for capsule, (dtype, _) in zip(program.native.run(lent), program.outputs, strict=True)
    ]


def _not_the_cpu(program: Program, platform: str) -> ValueError:
    return ValueError(f"{program.name}: the arrays are on the platform {platform}, and bprop runs on the CPU")


def _eagerly(*inputs: Any, program: Program) -> list[Any]:
    devices = [device for x in inputs if isinstance(x, jax.Array) for device in x.devices()]
    for device in devices:
        if device.platform != "cpu":
            raise _not_the_cpu(program, device.platform)
    with jax.default_device(devices[0] if devices else jax.devices("cpu")[0]):
        return [jax.device_put(output) for output in _run(program, inputs)]


def _lowered(context: Any, *operands: Any, program: Program) -> Any:
    for platform in context.module_context.platforms:
        if platform != "cpu":
            raise _not_the_cpu(program, platform)
    # Compiled now, since an exception loses its class on the way out of a callback.
    program.native.reads()

    def callback(_: object, outputs: Sequence[Any], *inputs: Any) -> None:
        for buffer, result in zip(outputs, _run(program, inputs), strict=True):
            np.copyto(np.asarray(buffer), result)

    return mlir.lower_fun(buffer_callback(callback, _abstracts(program.outputs)))(context, *operands)


def _jvp(inputs: Sequence[Any], tangents: Sequence[Any], *, program: Program) -> tuple[list[Any], list[Any]]:
    outputs = _call(program, inputs)
    moving = tuple(one for one in given(map(_unless_zero, tangents)) if program.inputs[one][0] in DIFFERENTIABLE)
    floats = program.floats if moving else ()
    found = _call(program.pushforward(moving), [*inputs, *at(tangents, moving)]) if floats else []
    pairs = zip(outputs, placed(found, floats, len(outputs)), strict=True)
    return outputs, [ad.Zero(jax.typeof(y).to_tangent_aval()) if dy is None else dy for y, dy in pairs]


def _unless_zero(derivative: Any) -> Any:
    return None if isinstance(derivative, ad.Zero) else derivative


def _transposed(cotangents: Sequence[Any], *inputs: Any, program: Program) -> list[Any]:
    wanted = tuple(position for position, x in enumerate(inputs) if ad.is_undefined_primal(x))
    if not set(wanted) <= set(program.linear):
        raise TypeError(f"{program.name}: is not known to be linear, so it has no transpose; use `jax.vjp`")
    douts = [_unless_zero(cotangent) for cotangent in at(cotangents, program.floats)]
    present = given(douts)
    if not present:
        return [None] * len(inputs)
    if program.pushes:
        # The rules themselves, which need be neither linear nor differentiable as a pushforward has to be.
        source, moving = program.pushes
        count = len(source.inputs)
        pullback, point = source.pullback(tuple(moving[one - count] for one in wanted), present), list(inputs[:count])
    else:
        pullback = program.pullback(wanted, present)
        point = [jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x for x in inputs]
    gradients = _call(pullback, [*point, *map(_conjugate, at(douts, present))])
    return placed(list(map(_conjugate, gradients)), wanted, len(inputs))


def _conjugate(x: Any) -> Any:
    """JAX's gradient of a complex number is the conjugate of bprop's."""
    return jnp.conj(x) if jnp.iscomplexobj(x) else x


def _batched(inputs: Sequence[Any], axes: Sequence[int | None], *, program: Program) -> tuple[list[Any], list[int]]:
    size = next(x.shape[axis] for x, axis in zip(inputs, axes, strict=True) if axis is not None)
    return _call(program.batched(tuple(axes), size), inputs), [0] * len(program.outputs)


_primitive.def_impl(_eagerly)
_primitive.def_abstract_eval(lambda *_, program: _abstracts(program.outputs))
mlir.register_lowering(_primitive, _lowered)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transposed
batching.primitive_batchers[_primitive] = _batched
