"""Primitives whose forward pass is a Python function, and the checker on them and on any function."""

import numpy as np
import pytest
from scipy import special

import bprop
from bprop import ops

X = np.array([0.5, 1.0, 2.5])


@bprop.primitive
def bessel(x, *, n=0):
    """The Bessel function of the first kind."""
    return special.jv(n, x)


@bessel.rule
def _(x, out, dout, n):
    return dout * (bessel(x, n=n - 1) - bessel(x, n=n + 1)) / 2


j0 = bprop.primitive(special.j0, rule=lambda x, out, dout: -dout * bessel(x, n=1))


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("wrap", [lambda f: f, bprop.jit])
def test_a_ufunc_works_under_every_transform(wrap):
    def total(x):
        return j0(x).sum()

    ones = np.ones(3)
    close(wrap(j0)(X), special.j0(X))
    close(wrap(bprop.grad(total))(X), special.jvp(0, X))
    close(wrap(lambda x: bprop.jvp(j0, x, ones)[1])(X), special.jvp(0, X))
    close(wrap(lambda x: bprop.hvp(total, x, ones))(X), special.jvp(0, X, 2))
    close(wrap(bprop.grad(bprop.grad(bprop.grad(j0))))(np.float64(1.5)), special.jvp(0, 1.5, 3))
    close(wrap(bprop.grad(lambda x: bprop.scan(lambda s, x: (s + j0(x), ()), 0.0, x)[0]))(X), special.jvp(0, X))
    close(wrap(lambda x: bprop.root(j0, x))(np.float64(2.0)), special.jn_zeros(0, 1)[0])
    assert wrap(bprop.grad(total))(X.astype(np.float32)).dtype == np.float32


def test_check_and_explain_take_it():
    assert bprop.check(j0).source == bprop.resolve(j0).source == "native"
    bprop.check(bessel, order=3, attrs={"n": 2}, inputs=[X], seed=4)
    assert "bessel(x, n=1)" in bprop.explain(j0)
    assert "x: f32[2, 3]" in bprop.explain(bessel, [(2, 3)], dtype=np.float32)
    with bprop.override(j0, lambda x, out, dout: dout * bessel(x, n=1)), pytest.raises(ValueError, match="wrong sign"):
        bprop.check(j0)


def test_two_of_one_name_keep_their_own_rules():
    def scaled(factor):
        return bprop.primitive(lambda x: x * factor, rule=lambda x, out, dout: dout * factor, name="Sin")

    double, triple = scaled(2.0), scaled(3.0)
    close(bprop.jit(bprop.grad(lambda x: double(x) + 10 * triple(x) + ops.Sin(x)))(np.float64(0)), 33.0)


def test_a_pair_of_kernels_takes_the_rest_from_its_composition():
    backward = bprop.primitive(lambda x, dy: 2 * x * dy[:, None], lambda x, dy: x, name="backward")

    def squares(**more):
        return bprop.primitive(
            lambda x: (x * x).sum(1), lambda x: x.shape[:1], rule=lambda x, out, dout: backward(x, dout), **more
        )

    x = np.arange(6.0).reshape(2, 3) + 1
    bprop.check(squares(), order=1, inputs=[x])
    with pytest.raises(RuntimeError, match="`compose`"):
        bprop.hvp(lambda x: squares()(x).sum(), x, x)
    close(bprop.jvp(squares(tangent=lambda x, dx: (2 * x * dx).sum(1)), x, x)[1], 2 * (x * x).sum(1))
    bprop.check(squares(compose=lambda x: (x * x).sum(1)), order=3, inputs=[x])
    with pytest.raises(ValueError, match="differs from `compose`"):
        bprop.check(squares(compose=lambda x: x.sum(1)), inputs=[x])


def test_several_outputs_broadcasting_and_declarations():
    @bprop.primitive(outputs=2, domain={"r": (1, 2)}, linear="r")
    def cartesian(r, angle):
        return r * np.cos(angle), r * np.sin(angle)

    @cartesian.rule
    def _(r, angle, out, dout):
        return (dout[0] * ops.Cos(angle) + dout[1] * ops.Sin(angle), dout[1] * out[0] - dout[0] * out[1])

    bprop.check(cartesian)
    assert cartesian(np.ones((2, 1)), X)[1].shape == (2, 3)
    shifted = bprop.primitive(lambda x: x + 1, rule=lambda x, out, dout: dout, linear="x")
    with pytest.raises(ValueError, match="linear"):
        bprop.check(shifted)


def test_a_gradient_may_be_left_unwritten():
    jv = bprop.primitive(special.jv)
    jv.rule(lambda v, x, out, dout: (NotImplemented, dout * (jv(v - 1, x) - jv(v + 1, x)) / 2))
    close(bprop.grad(jv, 1)(0.5, 2.0), special.jvp(0.5, 2.0))
    with pytest.raises(RuntimeError, match="`x0` is not written"):
        bprop.grad(jv, 0)(0.5, 2.0)


def test_mistakes_name_the_primitive():
    def failing(x):
        raise KeyError("lost")

    with pytest.raises(RuntimeError, match=r"failing.*lost") as raised:
        bprop.jit(bprop.primitive(failing))(X)
    assert isinstance(raised.value.__cause__, KeyError)
    with pytest.raises(ValueError, match=r"total.*float64\[\], but `shape` says float64\[3\]"):
        bprop.primitive(lambda x: x.sum(), name="total")(X)
    with pytest.raises(ValueError, match="complex128"):
        bprop.primitive(lambda x: x * 1j)(X)
    with pytest.raises(RuntimeError, match=r"`@exp.rule`"):
        bprop.grad(bprop.primitive(np.exp))(1.0)
    with pytest.raises(TypeError, match="no attribute `m`"):
        bessel(X, m=1)
    with pytest.raises(ValueError, match="no input `y`"):
        bprop.primitive(np.exp, no_grad="y")


def test_check_takes_any_function_of_trees(capsys):
    def layer(parameters, ids, *, scale):
        return {"y": ops.Tanh(ops.Gather(parameters["w"], ids, 0) * scale)}

    w = np.linspace(-1, 1, 12).reshape(4, 3)
    passed = bprop.check(layer, inputs=({"w": w}, np.array([1, 3])), attrs={"scale": 2}, notes=True)
    assert passed.source == "function"
    assert "note: " in capsys.readouterr().out
    bprop.check(bprop.grad(ops.Sin), inputs=(0.5,))
    bprop.check("MatMul", inputs=(w, w), attrs={"transpose_b": True}, directions=2)
    with pytest.raises(ValueError, match=r"factor of 0\.5"):
        bprop.check(lambda x: x * ops.StopGradient(x))


def test_check_and_explain_take_a_custom_gradient():
    def softplus(sign):
        return bprop.custom_gradient(lambda x: (ops.Log(1 + ops.Exp(x)), lambda dout: sign * dout * ops.Sigmoid(x)))

    bprop.check(softplus(1))
    with pytest.raises(ValueError, match="wrong sign"):
        bprop.check(softplus(-1))
    assert "Sigmoid" in bprop.explain(softplus(1), [(2, 2)])


def test_a_bprop_that_is_not_in_force_is_checked_too():
    try:
        wrong = bprop.register("Cos")(lambda x, out, dout: dout * ops.Sin(x))
        for name in ("Cos", ops.Cos, wrong):
            with pytest.raises(ValueError, match=r"test_primitives\.py.*wrong sign"):
                bprop.check(name)
        bprop.register("Cos")(lambda x, out, dout: -dout * ops.Sin(x))
        assert (bprop.check("Cos").source, bprop.resolve("Cos").source) == ("python", "native")
    finally:
        bprop.unregister("Cos")


def test_a_star_import_brings_only_the_names_of_the_first_release():
    assert not {"root", "primitive", "Spec"} & {*bprop.__all__}
