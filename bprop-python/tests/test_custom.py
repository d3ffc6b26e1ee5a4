"""A custom gradient belongs to the one run of its function, at every order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bprop
from bprop import custom_gradient, grad, jit, ops


@pytest.fixture(params=[lambda f: f, jit], ids=["eager", "jit"])
def engine(request):
    return request.param


def test_the_body_runs_once(engine, capfd):
    factors = iter([2.0, 3.0])

    @custom_gradient
    def scaled(x):
        factor = next(factors) * ops.Print(x, "seen")
        return x * factor, lambda dout: dout * factor

    value, slope = engine(bprop.value_and_grad(scaled))(np.float64(5))
    assert (value.item(), slope.item(), capfd.readouterr().err) == (50, 10, "seen: 5\n")


def test_a_gradient_may_call_its_own_function_and_others_that_call_it(engine):
    @custom_gradient
    def sin(x):
        return ops.Sin(x), lambda dout: dout * (cos(x) + cos(x)) / 2

    @custom_gradient
    def cos(x):
        return ops.Cos(x), lambda dout: -dout * (sin(x) + sin(x)) / 2

    assert_allclose(engine(grad(grad(grad(sin))))(np.float64(0.5)).item(), -np.cos(0.5))


def test_a_result_that_the_gradient_reads_is_differentiated_by_that_gradient(engine):
    @custom_gradient
    def root(a):
        result = ops.StopGradient(ops.Sqrt(a))
        twice = 2 * result
        return result, lambda dout: dout / twice

    a = np.float64(4)
    assert_allclose(engine(grad(grad(grad(root))))(a).item(), 3 / 8 * a**-2.5)
    assert_allclose(engine(lambda a: bprop.jvp(grad(root), a, 1.0)[1])(a).item(), -1 / 4 * a**-1.5)


def test_an_argument_that_is_also_the_result_stays_an_argument(engine):
    weighted = custom_gradient(lambda x: (x, lambda dout: dout * x * x))
    assert engine(grad(grad(weighted)))(np.float64(3)).item() == 6


def test_a_gradient_may_use_a_pullback_of_the_body(engine):
    @custom_gradient
    def doubled(x):
        y, pull = bprop.vjp(ops.Sin, x)
        return y, lambda dout: 2 * pull(dout)[0]

    assert_allclose(engine(grad(grad(doubled)))(np.float64(0.5)).item(), -2 * np.sin(0.5))
