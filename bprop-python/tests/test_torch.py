"""bprop's functions under PyTorch's autograd, `torch.func` and `torch.compile`."""

import gc
import sys
from collections import namedtuple

import numpy as np
import pytest
import sorting
from wrapped_cases import (
    as_tuple,
    clipping_gradient,
    each_case,
    floats,
    half_written,
    recurrence,
    snake,
    sorted_cubes,
)

import bprop
from bprop import ops

torch = pytest.importorskip("torch")
wrap = bprop.torch.wrap
same = torch.testing.assert_close

# PyTorch warns of its own use of TorchScript.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script")


def leaves(*arrays):
    return [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]


def total(result):
    return sum(y.sin().sum() for y in as_tuple(result) if y.is_floating_point())


def gradients(f, inputs):
    return torch.autograd.grad(total(f(*inputs)), [x for x in inputs if x.requires_grad])


def torch_snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


@each_case
def test_derivatives_agree_with_finite_differences(package, f, arguments):
    wrapped, inputs = package.torch.wrap(f), leaves(*arguments)
    for found, expected in zip(as_tuple(wrapped(*inputs)), as_tuple(f(*map(package.Tensor, arguments))), strict=True):
        same(found.detach(), torch.from_dlpack(expected))
    assert torch.autograd.gradcheck(wrapped, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(wrapped, inputs, check_fwd_over_rev=True, check_batched_grad=True)


@each_case
def test_each_input_alone_gets_the_same_gradient(package, f, arguments):
    wrapped, inputs = package.torch.wrap(f), leaves(*arguments)
    for position, expected in enumerate(gradients(wrapped, inputs)):
        same(gradients(wrapped, [x if at == position else x.detach() for at, x in enumerate(inputs)]), (expected,))


@each_case
def test_torch_func_agrees_with_autograd(package, f, arguments):
    wrapped, (x, *others) = package.torch.wrap(f), map(torch.tensor, arguments)

    def loss(x):
        return total(wrapped(x, *others))

    same(torch.func.grad(loss)(x), torch.autograd.functional.jacobian(loss, x))
    hessian = torch.autograd.functional.hessian(loss, x)
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            same(outer(inner(loss))(x), hessian)

    batch = torch.stack([x, x / 2, x + 1], dim=-1)
    each = torch.stack([torch.func.grad(loss)(one) for one in batch.unbind(-1)], dim=-1)
    same(torch.func.vmap(torch.func.grad(loss), in_dims=-1, out_dims=-1)(batch), each)
    same(torch.func.grad(lambda batch: torch.func.vmap(loss, in_dims=-1)(batch).sum())(batch), each)
    same(torch.autograd.grad(torch.func.vmap(loss, in_dims=-1)(batch.requires_grad_()).sum(), batch)[0], each)


@each_case
def test_it_compiles_into_one_graph(package, f, arguments):
    torch.compiler.reset()
    wrapped, inputs = package.torch.wrap(f), leaves(*arguments)
    compiled = torch.compile(lambda *inputs: total(wrapped(*inputs)), fullgraph=True, backend="aot_eager")
    same(compiled(*inputs), total(wrapped(*inputs)))
    same(torch.autograd.grad(compiled(*inputs), inputs[0]), gradients(wrapped, inputs)[:1])


def test_inductor_follows_changing_shapes_and_numbers():
    wrapped = wrap(lambda x, alpha, scale: {"y": snake(x, alpha) * scale})
    compiled = torch.compile(lambda x, alpha, scale: wrapped(x + 1, alpha, scale)["y"] * 2, fullgraph=True)
    for rows, scale in [(2, 2.0), (4, 3.0), (5, 4.0)]:
        inputs = leaves(floats(rows, 3), floats(3))
        same(compiled(*inputs, scale), torch_snake(inputs[0] + 1, inputs[1]) * scale * 2)
        expected = gradients(lambda x, alpha, scale=scale: torch_snake(x + 1, alpha) * scale * 2, inputs)
        same(gradients(lambda *inputs, scale=scale: compiled(*inputs, scale), inputs), expected)


def test_a_wrapped_function_compiles_by_itself_and_is_seen_by_make_fx():
    wrapped, inputs = wrap(snake), leaves(floats(2, 3), floats(3))
    same(gradients(torch.compile(wrapped, backend="aot_eager"), inputs), gradients(torch_snake, inputs))
    x, alpha = (x.detach() for x in inputs)
    graph = torch.fx.experimental.proxy_tensor.make_fx(lambda x: wrapped(x, alpha))(x)
    same(graph(x * 2), torch_snake(x * 2, alpha))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        (graph(inputs[0]) + inputs[0]).sum().backward()


def test_an_integer_output_may_come_before_a_float():
    wrapped, (x,) = wrap(lambda x: ops.TopK(x * x, k=1)[::-1]), leaves(np.array([1.0, 3.0]))
    assert torch.autograd.grad(wrapped(x)[1], x)[0].tolist() == [0, 6]
    assert torch.func.jvp(lambda x: wrapped(x)[1], (x,), (x,))[1].tolist() == [18]


def test_third_derivatives_are_those_of_the_formula():
    def third(f):
        x, alpha = leaves(floats(3), floats(3, seed=1))
        y = f(x, alpha)
        for variable in (x, alpha, x):
            (y,) = torch.autograd.grad(y.sum(), variable, create_graph=True)
        return y

    same(third(wrap(snake)), third(torch_snake))


def saved_by(f, *inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        return f(*inputs), [x.data_ptr() for x in saved]


def test_only_what_the_rules_read_is_saved():
    x, y = leaves(floats(9), floats(9, seed=1))
    assert saved_by(wrap(lambda x, y: (x + y).sum()), x, y)[1] == []
    assert saved_by(wrap(ops.Mul), x, y.detach())[1] == [y.data_ptr()]
    assert saved_by(wrap(lambda x: x * x), x)[1] == [x.data_ptr()]
    out, saved = saved_by(wrap(lambda x, y: ops.Exp(x + y)), x, y)
    assert saved == [out.data_ptr()]
    # The rules read `2 x`, which a second derivative would compute again from `x`.
    _, saved = saved_by(wrap(lambda x, y: ops.Sin(2 * x) + y), x, y)
    assert (len(saved), saved[0]) == (2, x.data_ptr())


def test_a_first_gradient_does_not_run_the_function_again():
    runs = []
    noted = bprop.primitive(lambda x: runs.append(x) or np.exp(x), rule=lambda x, out, dout: dout * out)
    inputs = leaves(floats(3))
    same(gradients(wrap(lambda x: ops.Sin(noted(x))), inputs), gradients(lambda x: x.exp().sin(), inputs))
    assert len(runs) == 1


@each_case
def test_hooks_on_saved_tensors_change_no_gradient(package, f, arguments):
    wrapped, inputs = package.torch.wrap(f), leaves(*arguments)
    expected = gradients(wrapped, inputs)
    checkpoint = torch.utils.checkpoint.checkpoint
    same(gradients(lambda *inputs: checkpoint(wrapped, *inputs, use_reentrant=False), inputs), expected)
    copies = [x.clone() for x in inputs]
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        loss = total(wrapped(*copies))
    for copy in copies:
        copy.detach().zero_()
    same(torch.autograd.grad(loss, inputs[0]), expected[:1])


@pytest.mark.parametrize(("package", "f"), [(bprop, ops.Sin), (sorting, sorted_cubes)])
def test_writing_to_a_saved_input_is_an_error(package, f):
    x = leaves(floats(9))[0] * 1
    y = package.torch.wrap(f)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_residual_does_not_see_a_write_that_pytorch_allows():
    (leaf,) = leaves(floats(9))
    x = leaf * 1
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.clone() if x.numel() else x, lambda x: x):
        y = sorting.torch.wrap(sorted_cubes)(x)
    x.detach().zero_()
    same(torch.autograd.grad(y.sum(), leaf)[0], 3 * leaf**2)


def test_a_residual_lives_as_long_as_the_saved_tensors():
    def living():
        return sorting.ops.LivingOrders(0.0).item()

    gc.collect()
    before, loss = living(), sorting.torch.wrap(sorted_cubes)(*leaves(floats(4))).sum()
    loss.backward(retain_graph=True)
    assert living() == before + 1
    loss.backward()
    assert living() == before


def test_results_share_memory_with_nothing():
    constant = bprop.Tensor(np.ones(9))
    wrapped, x = wrap(lambda x: (x, x.reshape(3, 3), constant, x * 2, x * 2)), torch.ones(9, dtype=torch.float64)
    for _ in range(2):
        assert [y.add_(1).sum().item() for y in wrapped(x)] == [18, 18, 18, 27, 27]
    assert x.sum() == constant.sum().item() == 9


class Subclass(torch.Tensor):
    pass


def test_any_dense_tensor_is_read_as_pytorch_reads_it():
    x = torch.tensor(floats(4, 6))
    negated = torch.complex(x, x).conj().imag
    unaligned = torch.frombuffer(bytearray(b"\0" + x.numpy().tobytes()), dtype=x.dtype, offset=1)
    for view in (x.T, x[1::2, 2:], x[0].expand(3, 6), x[:0], x[2, 3], negated, unaligned, x.as_subclass(Subclass)):
        same(wrap(lambda x: x * 2)(view), view * 2)
    masks = torch.tensor([0, 1, 2], dtype=torch.uint8).view(torch.bool)
    assert wrap(lambda mask: (~mask).astype("int32"))(masks).tolist() == [1, 0, 0]
    with torch.inference_mode():
        same(wrap(ops.Sin)(x.float()), x.float().sin())


def test_arguments_are_trees_and_each_signature_is_traced_once():
    Pair, traces = namedtuple("Pair", "low high"), []

    @wrap
    def f(parameters, x, *, power=2):
        traces.append(power)
        return {"pair": Pair(x * parameters["w"], x**power), "nothing": None}

    w, x = leaves(floats(3), floats(3, seed=1))
    for power in (2, 3, 2, 3):
        result = f({"w": w}, x, power=power)
        same(result, {"pair": Pair(x * w, x**power), "nothing": None})
        same(torch.autograd.grad(result["pair"].low.sum(), w, create_graph=True)[0], x)
    assert traces == [2, 3]


def test_derivatives_come_from_the_call_that_was_made():
    factor, (x,) = 2.0, leaves(floats(3))
    wrapped = wrap(lambda x: ops.Sin(x * factor))
    with bprop.override("Sin", lambda x, out, dout: dout * x):
        overridden = wrapped(x)
    plain, factor = wrapped(x), 5.0
    for create_graph in (False, True):
        slopes = [torch.autograd.grad(y.sum(), x, None, True, create_graph)[0] for y in (overridden, plain)]
        same(slopes, [4 * x, 2 * torch.cos(2 * x)])


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("root", [ops.Sqrt, lambda x: ops.Sqrt(x) * 2])
def test_an_unused_output_and_a_strong_zero_add_nothing_to_an_infinite_slope(root, create_graph):
    (x,) = leaves(np.zeros(2))
    assert torch.autograd.grad(wrap(lambda x: (root(x), x * 3))(x)[1].sum(), x, None, None, create_graph)[0][0] == 3
    with bprop.strong_zeros():
        y = wrap(root)(x)
    assert torch.autograd.grad(y[0], x, create_graph=create_graph)[0].tolist() == [np.inf, 0]


def test_a_rule_need_not_be_linear():
    (x,) = leaves(floats(2))
    assert torch.autograd.grad(wrap(clipping_gradient)(x), x, torch.tensor([0.5, 7.0]))[0].tolist() == [0.5, 1]
    with pytest.raises(RuntimeError, match="CustomGradient"):
        torch.func.jvp(wrap(clipping_gradient), (x,), (x,))


def test_a_missing_gradient_is_an_error_once_it_is_wanted():
    x, y = leaves(floats(2), floats(2, seed=1))
    same(torch.autograd.grad(wrap(half_written)(x, y.detach()).sum(), x)[0], y)
    product = wrap(half_written)(x, y)
    with pytest.raises(RuntimeError, match="Half"):
        product.sum().backward()


def test_errors_keep_their_kind_and_name_the_primitive():
    x, rows = torch.ones(2, 3), torch.tensor([5])
    with pytest.raises(ValueError, match="MatMul"):
        wrap(ops.MatMul)(x, x)
    with pytest.raises(TypeError, match="Add"):
        wrap(ops.Add)(x, x.double())
    with pytest.raises(ValueError, match="Gather"):
        wrap(ops.Gather)(x, rows, 0)
    with pytest.raises(ZeroDivisionError):
        wrap(lambda x: 1 / 0)(x)
    with bprop.detect_anomalies():
        y = wrap(ops.Sqrt)(*leaves(np.zeros(2)))
    with pytest.raises(ValueError, match=r"Sqrt: inf .* in the gradient"):
        y.sum().backward()


def test_what_cannot_be_wrapped_is_refused():
    x, sine = torch.ones(3), wrap(ops.Sin)
    sine(x)
    for argument, kind, cause in [
        (x.to("meta"), ValueError, "on the device meta"),
        (x.to(torch.float8_e5m2), TypeError, "float8_e5m2 is not supported"),
        (x.to_sparse(), TypeError, "dense tensors"),
        (x.numpy(), TypeError, "expected a torch.Tensor"),
        (bprop.Tensor(1.0), TypeError, "expected a torch.Tensor"),
    ]:
        with pytest.raises(kind, match=f"Sin: .*{cause}"):
            sine(argument)
    weight = torch.nn.Parameter(x)
    for uses in (lambda y: y * weight, lambda y: weight * y, lambda y: ops.Mul(y, x)):
        with torch.no_grad(), pytest.raises(TypeError, match="not an argument"):
            wrap(uses)(x)
    with pytest.raises(RuntimeError, match=r"LivingOrders: .* effect"):
        sorting.torch.wrap(sorting.ops.LivingOrders)(x)
    with pytest.raises(ValueError, match="depends on the data"):
        wrap(lambda x: ops.MaskedSelect(x, x > 0))(x)


def test_a_loop_runs_backward_twice_if_the_graph_is_kept():
    inputs = leaves(floats(2), floats(30, 2))
    loss = total(wrap(recurrence)(*inputs))
    same(torch.autograd.grad(loss, inputs, retain_graph=True), torch.autograd.grad(loss, inputs))


@pytest.mark.skipif(sys.platform != "linux", reason="the names of threads are read from /proc")
def test_large_work_runs_on_the_threads_of_pytorch(run):
    program = """
        import pathlib, torch, bprop
        x = torch.rand(1 << 20, requires_grad=True)
        for threads in (3, 1):
            torch.set_num_threads(threads)
            torch.testing.assert_close(torch.autograd.grad(bprop.torch.wrap(bprop.ops.Sin)(x).sum(), x)[0], x.cos())
        workers = lambda: sum("bprop" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm"))
        before = workers()
        bprop.ops.Sin(x.detach().numpy())
        print(before, workers())
    """
    done = run("python", "-c", program, BPROP_THREADS="2")
    assert done.stdout == "0 1\n", done


def test_complex_gradients_are_pytorchs():
    wrapped = wrap(lambda z: ops.FFT(z * ops.Conj(z) * ops.Exp(z)))
    z = torch.tensor([1 + 2j, -0.5 + 0.25j], dtype=torch.complex128, requires_grad=True)
    same(wrapped(z.conj()), torch.fft.fft(z.conj() * z * z.conj().exp()))
    assert torch.autograd.gradcheck(wrapped, z, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(wrapped, z)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_keep_their_dtype(dtype):
    x = torch.tensor([0.5, 3.0], dtype=dtype, requires_grad=True)
    y = wrap(lambda x: x * x)(x)
    same((y, *torch.autograd.grad(y.sum(), x)), (x * x, 2 * x))
