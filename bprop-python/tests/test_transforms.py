"""Derivatives, compilation, control flow and custom gradients."""

import gc
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bprop
from bprop import ops

X = np.array([1.0, 2.0])
Pair = namedtuple("Pair", "first second")


def test_a_gradient_has_the_structure_of_its_argument(engine):
    def f(tree):
        return (tree["z"][0] * tree["z"][1].first).sum() * tree["a"]

    found = engine(bprop.grad(f))({"z": [X, Pair(2 * X, X)], "a": 3.0, "none": None})
    assert list(found) == ["z", "a", "none"]
    assert_array_equal([found["z"][0], *found["z"][1]], [6 * X, 3 * X, 0 * X])
    assert (type(found["z"][1]), found["a"].item(), found["none"]) == (Pair, 10, None)


def test_argnums_and_auxiliary_results(engine):
    def f(a, label, b, *, scale):
        return (a * b).sum() * scale, {"label": label, "a": a, "count": 1}

    (value, aux), (db, da) = engine(bprop.value_and_grad(f, (-1, 0), has_aux=True))(X, "x", 2 * X, scale=2)
    assert (value.item(), aux["label"], aux["count"]) == (20, "x", 1)
    assert_array_equal([aux["a"], da, db], [X, 4 * X, 2 * X])
    assert_array_equal(bprop.grad(f, has_aux=True)(X, "x", X, scale=1)[0], X)


@pytest.mark.parametrize(
    ("call", "kind", "phrase"),
    [
        (lambda: bprop.grad(ops.Sin)(X), ValueError, "one element"),
        (lambda: bprop.grad(ops.Neg)(1), TypeError, "int64"),
        (lambda: bprop.grad(ops.Sin, 1)(1.0), TypeError, "argnums"),
        (lambda: bprop.grad(ops.Sin, (0, 0))(1.0), ValueError, "twice"),
        (lambda: bprop.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: bprop.grad(ops.Sin, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: bprop.jvp(ops.Sin, (X,), (X, X)), ValueError, "a tuple of 1"),
        (lambda: bprop.jvp(ops.Sin, X, np.ones(3)), ValueError, r"f64\[3\]"),
        (lambda: bprop.jit(ops.Sin)(object()), TypeError, "object"),
        (lambda: bprop.jit(lambda x: x if x.sum() > 0 else -x)(X), RuntimeError, "cond"),
        (lambda: bprop.jit(lambda x: bprop.cond(x[0] > 0, lambda: x, lambda: [x]))(X), ValueError, "arms"),
        (lambda: bprop.while_loop(lambda x: True, lambda x: x[1:], X), ValueError, "states"),
        (lambda: bprop.scan(lambda state, x: state, 0.0, X), TypeError, "pair"),
    ],
)
def test_misuse_is_explained(call, kind, phrase):
    with pytest.raises(kind, match=phrase):
        call()


def test_an_exception_in_a_transformed_function_comes_back_as_it_was(engine):
    original = KeyError("missing")

    def f(x):
        raise original

    with pytest.raises(KeyError) as caught:
        engine(bprop.grad(f))(X)
    assert caught.value is original


def test_vjp_jvp_and_hvp(engine):
    def f(x, y):
        return {"product": x * y, "square": x * x}

    def pull(x, y):
        pullback = bprop.vjp(f, x, y)[1]
        return pullback({"square": x, "product": y}), pullback({"square": None, "product": y})

    assert_array_equal(engine(pull)(X, 3 * X), [[11 * X * X, 3 * X * X], [9 * X * X, 3 * X * X]])
    tangents = engine(lambda x: bprop.jvp(f, (x, 3 * x), (x, x))[1])(X)
    assert_array_equal([tangents["product"], tangents["square"]], [4 * X * X, 2 * X * X])
    assert_allclose(engine(lambda x, v: bprop.hvp(lambda x: (x**3).sum(), x, v))(X, X + 1), 6 * X * (X + 1))


def test_a_captured_tensor_gets_its_gradient(engine):
    def f(x):
        return bprop.grad(lambda y: x * y * y)(3.0) + bprop.jit(lambda y: x * y)(np.array(5.0))

    assert engine(bprop.grad(f))(np.array(2.0)).item() == 11


def test_jit_traces_once_for_each_signature():
    traced = []

    @bprop.jit
    def f(x, scale):
        traced.append((x.shape, scale))
        return x * scale if x.ndim else [x]

    for x, scale in [(X, 2), (X + 1, 2), (X, 0.0), (X, -0.0), (X, 2)]:
        assert_array_equal(np.signbit(f(x, scale)), np.signbit(x * scale))
    assert isinstance(f(np.array(1.0), 2), list)
    assert_array_equal(f(X, 2), 2 * X)
    assert traced == [((2,), 2), ((2,), 0.0), ((2,), -0.0), ((), 2)]


def test_a_compiled_function_in_a_cycle_is_collected():
    def make():
        @bprop.jit
        def f(x):
            return f and x

        f(X)
        return weakref.ref(f)

    reference = make()
    gc.collect()
    assert reference() is None


def test_threads_share_a_compiled_function():
    slope = bprop.jit(bprop.grad(lambda x: (x * x).sum()))
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: slope(np.ones(n % 7)).sum().item(), range(200))
    assert list(sums) == [2 * (n % 7) for n in range(200)]


def test_cond_runs_only_the_chosen_arm(engine):
    slope = engine(bprop.grad(lambda x: bprop.cond(x > 0, ops.Sqrt, lambda x: x, x)))
    assert [slope(np.array(x)).item() for x in (4.0, -4.0)] == [0.25, 1]


def test_while_loop(engine):
    def power(x, n):
        def step(state):
            return {"power": state["power"] * x, "n": state["n"] + 1}

        return bprop.while_loop(lambda state: state["n"] < n, step, {"n": 0, "power": 1.0})["power"]

    slope = engine(bprop.grad(power))
    assert [slope(np.array(2.0), np.array(n)).item() for n in (0, 3, 5)] == [0, 12, 80]


@pytest.mark.parametrize("checkpoint", [False, True])
def test_scan(engine, checkpoint):
    def products(xs):
        last, running = bprop.scan(lambda state, x: (state * x, {"before": state}), 1.0, xs, checkpoint=checkpoint)
        return last, running["before"]

    xs = np.arange(1.0, 11.0)
    gradient, before = engine(bprop.grad(products, has_aux=True))(xs)
    assert_allclose([gradient, before], [xs.prod() / xs, xs.cumprod() / xs])


def test_a_state_that_starts_as_a_python_float_takes_the_dtype_of_the_data(engine):
    total = engine(lambda xs: bprop.scan(lambda state, x: (state + x, None), 0.0, xs)[0])(np.float32(X))
    assert (total.item(), total.dtype) == (3, np.float32)


@bprop.custom_gradient
def clipped(x, bound):
    return x, lambda dout: (ops.Minimum(dout, bound), None)


def test_a_custom_gradient_replaces_the_true_one(engine):
    assert_array_equal(clipped(X, 3.0), X)
    assert_array_equal(engine(bprop.grad(lambda x: (clipped(x, 3.0) ** 2).sum()))(X), [2, 3])


def test_a_custom_gradient_takes_trees_and_is_differentiable_again(engine):
    @bprop.custom_gradient
    def f(tree):
        x = tree["x"]
        return [x * x, x], lambda douts: {"x": douts[0] * x**3 + douts[1]}

    def first(x):
        return f({"x": x})[0]

    assert engine(bprop.grad(bprop.grad(first)))(np.array(2.0)).item() == 12
    assert engine(lambda x: bprop.jvp(first, x, 1.0)[1])(np.array(2.0)).item() == 8


def test_a_custom_gradient_sees_what_it_captured_at_the_call(engine):
    def f(x):
        for factor in (2.0, 5.0):
            x = bprop.custom_gradient(lambda x: (x * factor, lambda dout: dout * factor))(x)  # noqa: B023
        return x

    assert [part.item() for part in engine(bprop.value_and_grad(f))(np.array(1.0))] == [10, 10]


def test_a_custom_gradient_refuses_to_capture_what_is_differentiated(engine):
    def f(weight):
        return bprop.custom_gradient(lambda x: (x * weight, lambda dout: dout * weight))(X).sum()

    with pytest.raises(RuntimeError, match=r"captured|outside"):
        engine(bprop.grad(f))(X)


def test_a_custom_gradient_of_the_wrong_shape_is_an_error(engine):
    f = bprop.custom_gradient(lambda x: (x.sum(), lambda dout: dout))
    with pytest.raises(ValueError, match="CustomGradient"):
        engine(bprop.grad(f))(X)
