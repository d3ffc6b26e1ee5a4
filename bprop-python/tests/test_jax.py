"""bprop's functions under JAX's transforms."""

import numpy as np
import pytest
from wrapped_cases import as_tuple, clipping_gradient, close, each_case, floats, half_written, snake

import bprop
from bprop import ops

jax = pytest.importorskip("jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp, wrap = jax.numpy, bprop.jax.wrap


@pytest.fixture(autouse=True)
def wide_dtypes():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["eager", "jit"])
def compiled(request):
    return jax.jit if request.param == "jit" else lambda f: f


def total(result):
    return sum(jnp.sin(y).sum() for y in as_tuple(result) if y.dtype.kind == "f")


def jax_snake(x, alpha):
    return x + jnp.sin(alpha * x) ** 2 / alpha


@each_case
def test_derivatives_agree_with_finite_differences(package, f, arguments, compiled):
    wrapped = compiled(package.jax.wrap(f))
    for found, expected in zip(
        as_tuple(wrapped(*arguments)), as_tuple(f(*map(package.Tensor, arguments))), strict=True
    ):
        close(found, expected)
    variables = [x for x in arguments if x.dtype.kind == "f"]

    def of_floats(*variables):
        return [y for y in as_tuple(wrapped(*variables, *arguments[len(variables) :])) if y.dtype.kind == "f"]

    check_grads(of_floats, variables, order=2, modes=("fwd", "rev"))


@each_case
def test_vmap_nests_with_derivatives(package, f, arguments):
    wrapped, (x, *others) = package.jax.wrap(f), arguments

    def loss(x):
        return total(wrapped(x, *others))

    batch = np.stack([x, x / 2, x + 1], axis=-1)
    each = np.stack([jax.grad(loss)(one) for one in np.moveaxis(batch, -1, 0)], axis=-1)
    close(jax.jit(jax.vmap(jax.grad(loss), in_axes=-1, out_axes=-1))(batch), each)
    close(jax.grad(lambda batch: jax.vmap(loss, in_axes=-1)(batch).sum())(batch), each)
    rows = [jax.jvp(jax.grad(loss), (x,), (row.reshape(x.shape),))[1] for row in np.eye(x.size)]
    for outer, inner in [(jax.jacfwd, jax.jacrev), (jax.jacrev, jax.jacfwd)]:
        close(outer(inner(loss))(x), np.reshape(rows, x.shape * 2))


def test_higher_orders_and_control_flow_agree_with_the_formula(compiled):
    def results(f):
        def looped(alpha):
            step = jax.checkpoint(lambda state, x: (jax.lax.cond(x > 0.6, f, jnp.add, state * x, alpha), ()))
            return jax.lax.scan(step, jnp.ones(()), floats(4))[0]

        def transposed(x):
            return jax.linear_transpose(jax.linearize(f, x, x)[1], x, x)(x)[1]

        def transposed_back(x):
            return jax.linear_transpose(jax.vjp(f, x, x)[1], x)((x, x))[0]

        fourth = jax.grad(jax.grad(jax.grad(jax.grad(f), argnums=1)))
        functions = [jax.grad(jax.grad(looped)), transposed, transposed_back, lambda x: fourth(x, x)]
        return [compiled(function)(jnp.array(0.7)) for function in functions]

    close(results(wrap(snake)), results(jax_snake))


def test_results_have_dtypes_that_jax_has(compiled):
    widening = wrap(lambda x: (x.astype("int64"), 2.5))
    assert [y.dtype for y in compiled(widening)(floats(3))] == [np.int64, np.float64]
    with jax.enable_x64(False):
        assert [y.dtype for y in compiled(widening)(floats(3))] == [np.int32, np.float32]


def test_arguments_are_trees_and_the_function_is_traced_once(compiled):
    traces = []

    @wrap
    def f(parameters, *, power):
        traces.append(power)
        return {"y": (parameters["w"] ** power).sum()}

    for _ in range(2):
        found = compiled(jax.grad(lambda parameters: f(parameters, power=3)["y"]))({"w": floats(3)})
        close(found["w"], 3 * floats(3) ** 2)
    assert traces == [3]


def test_large_and_empty_arrays_pass(compiled):
    for x in (floats(300, 1000), floats(0, 1000)):
        close(compiled(wrap(snake))(x, floats(1000)), jax_snake(x, floats(1000)))


def test_subnormal_numbers_survive_on_the_threads_of_xla():
    x = np.full(1 << 18, 1e-40, np.float32)
    np.testing.assert_array_equal(jax.jit(wrap(lambda x: x * 2))(x), x * 2)


def test_a_call_keeps_its_overrides(compiled):
    def loss(x):
        with bprop.override("Sin", lambda x, out, dout: dout * 5):
            return wrap(ops.Sin)(x).sum()

    close(compiled(jax.grad(loss))(floats(2)), [5.0, 5.0])


def test_a_gradient_needs_no_forward_derivative(compiled):
    close(compiled(jax.grad(lambda x: wrap(clipping_gradient)(x) @ jnp.array([0.5, 7.0])))(floats(2)), [0.5, 1.0])
    with pytest.raises(RuntimeError, match="CustomGradient"):
        compiled(lambda x: jax.jvp(wrap(clipping_gradient), (x,), (x,)))(floats(2))


def test_an_unused_output_adds_nothing_to_an_infinite_slope(compiled):
    close(compiled(jax.grad(lambda x: wrap(lambda x: (ops.Sqrt(x), x * 3))(x)[1]))(jnp.zeros(())), 3.0)


def test_errors_keep_their_kind_and_name_the_primitive(compiled):
    x = floats(2, 3)
    with pytest.raises(ValueError, match="MatMul"):
        compiled(wrap(ops.MatMul))(x, x)
    with pytest.raises(TypeError, match="Sin: the dtype float8_e5m2"):
        compiled(wrap(ops.Sin))(jnp.ones(2, jnp.float8_e5m2))
    close(compiled(jax.grad(lambda x, y: wrap(half_written)(x, y).sum()))(x, x), x)
    with pytest.raises(RuntimeError, match="Half"):
        compiled(jax.grad(lambda y: wrap(half_written)(x, y).sum()))(x)
    with pytest.raises(TypeError, match="Sin: is not known to be linear"):
        jax.linear_transpose(wrap(ops.Sin), x)(x)
    with pytest.raises(TypeError, match="Tracer"):
        compiled(jax.grad(lambda w: wrap(lambda x: x * w)(x).sum()))(x)


def test_an_error_in_the_data_names_the_primitive():
    gather = wrap(lambda x, rows: ops.Gather(x, rows, 0))
    with pytest.raises(ValueError, match="Gather"):
        gather(floats(2), np.array([5]))
    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: Gather"):
        jax.jit(gather)(floats(2), np.array([5])).block_until_ready()


def test_another_platform_is_refused():
    with pytest.raises(ValueError, match="Sin: the arrays are on the platform tpu"):
        jax.jit(wrap(ops.Sin)).trace(floats(2)).lower(lowering_platforms=("tpu",))


def test_complex_gradients_are_jaxs(compiled):
    wrapped, z = compiled(wrap(lambda z: ops.Conj(z) * ops.Exp(z))), jnp.array([1 + 2j, -0.5 + 0.25j])
    close(jax.grad(lambda z: wrapped(z).imag.sum())(z), jax.grad(lambda z: (z.conj() * jnp.exp(z)).imag.sum())(z))
    check_grads(wrapped, [z], order=2, modes=("fwd", "rev"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_keep_their_dtype(compiled, dtype):
    x = jnp.array([0.5, 3.0], dtype)
    slope = compiled(jax.grad(lambda x: wrap(lambda x: x * x)(x).sum()))(x)
    assert (slope.dtype, slope.tolist()) == (x.dtype, [1, 6])
