"""`vmap`, the Jacobians and `checkpoint`."""

from typing import NamedTuple

import numpy as np
import pytest

import bprop
from bprop import ops

RNG = np.random.default_rng(0)
engines = pytest.mark.parametrize("engine", [lambda f: f, bprop.jit], ids=["eager", "jit"])


def close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


class Pair(NamedTuple):
    first: object
    second: object


@engines
def test_axes_are_a_prefix_of_the_trees(engine):
    a, b, c = RNG.normal(size=(3, 4)), RNG.normal(size=3), RNG.normal(size=(4, 3))

    def f(tree, k, *, shift):
        return {"sum": tree["pair"].first * tree["pair"].second + shift, "same": tree["pair"].second * k, "none": None}

    axes = {"none": None, "same": None, "sum": -1}
    found = engine(bprop.vmap(f, ({"pair": Pair(1, None), "name": None}, None), axes))(
        {"name": "layer", "pair": Pair(a, b)}, 2.0, shift=c
    )
    close(found["sum"], a * b[:, None] + c.T)
    close(found["same"], 2 * b)
    assert found["none"] is None


def test_a_shared_argument_may_be_any_object_and_a_constant_is_broadcast():
    doubled, one = bprop.vmap(lambda f, x: (f["scale"](x), 1.0), [None, 0])(
        {"scale": np.float64(2).__mul__}, np.ones(3)
    )
    close(doubled, [2, 2, 2])
    close(one, [1, 1, 1])


@pytest.mark.parametrize(
    ("axes", "arguments", "kind", "words"),
    [
        ((0,), (np.ones(2), np.ones(2)), ValueError, "1 entries for 2 positional"),
        (0, (np.ones(2), np.ones(3)), ValueError, "batches of 2"),
        (0, (np.ones(2), 3.0), ValueError, "the number 3.0 has no axis 0"),
        (2, (np.ones(2), np.ones(2)), ValueError, "axis 2 is out of range"),
        (None, (np.ones(2), np.ones(2)), ValueError, "at least one tensor"),
        ((0, (0, 0)), (np.ones(2), np.ones(2)), ValueError, "does not fit"),
        (0.5, (np.ones(2), np.ones(2)), TypeError, "integers and None"),
    ],
)
def test_bad_axes_are_refused(axes, arguments, kind, words):
    with pytest.raises(kind, match=words):
        bprop.vmap(lambda a, b: a * b, axes)(*arguments)


@engines
def test_gradients_for_each_example_and_through_the_batch(engine):
    w, xs = RNG.normal(size=(3, 2)), RNG.normal(size=(5, 3))

    def loss(w, x):
        return (ops.Tanh(x @ w) ** 2).sum()

    each = np.stack([bprop.grad(loss)(w, x) for x in xs])
    close(engine(bprop.vmap(bprop.grad(loss), (None, 0)))(w, xs), each)
    close(engine(bprop.grad(lambda w: bprop.vmap(lambda x: loss(w, x))(xs).sum()))(w), each.sum(0))


@engines
def test_rules_in_python_see_one_example(engine):
    @bprop.custom_gradient
    def unit_gradient(x):
        return x, lambda dout: dout / ops.Sqrt((dout * dout).sum())

    xs, weights = np.ones((2, 2)), np.array([[3.0, 4.0], [0.0, -2.0]])
    expected = [[0.6, 0.8], [0, -1]]
    close(engine(bprop.grad(lambda xs: (bprop.vmap(unit_gradient)(xs) * weights).sum()))(xs), expected)
    close(engine(bprop.vmap(bprop.grad(lambda x, k: (unit_gradient(x) * k).sum())))(xs, weights), expected)
    with bprop.override("Neg", lambda x, out, dout: (dout - dout.mean(),)):
        found = engine(bprop.grad(lambda xs: (bprop.vmap(lambda x: -x)(xs) * weights).sum()))(xs)
    close(found, [[-0.5, 0.5], [1, -1]])


@engines
def test_a_kernel_in_python_is_looped(engine):
    shapes = set()

    @bprop.primitive
    def Centred(x):
        shapes.add(x.shape)
        return x - x.mean()

    @Centred.rule
    def _(x, out, dout):
        return Centred(dout)

    xs = RNG.normal(size=(70, 3))
    close(engine(bprop.grad(lambda xs: (bprop.vmap(Centred)(xs) ** 2).sum()))(xs), 2 * (xs - xs.mean(1)[:, None]))
    assert shapes == {(3,)}


@engines
def test_each_example_has_its_own_branches_and_trips(engine):
    def f(x):
        trips, x = bprop.while_loop(lambda s: s[1] > 0, lambda s: (s[0] + 1, ops.Log(s[1])), (0, x))
        return bprop.cond(trips > 1, lambda: x * x, lambda: x + trips)

    xs = np.array([0.5, 30.0, -2.0, 2.0])
    each = np.array([bprop.value_and_grad(f)(x) for x in xs]).T
    close(engine(bprop.vmap(bprop.value_and_grad(f)))(xs), each)
    close(engine(bprop.grad(lambda xs: bprop.vmap(f)(xs).sum()))(xs), each[1])
    with pytest.raises(RuntimeError, match="cond"):
        bprop.vmap(lambda x: x if x > 0 else -x)(xs)


@engines
def test_jacobians_nest_the_argument_inside_the_result(engine):
    a, b = RNG.normal(size=3), RNG.normal(size=(2, 3))
    found = engine(bprop.jacobian(lambda tree, k, b: {"y": b @ tree["a"] * k, "z": b * b}, (0, 2)))({"a": a}, 2, b)
    close(found["y"][0]["a"], 2 * b)
    close(found["y"][1], 2 * np.einsum("ik,l->ikl", np.eye(2), a))
    close(found["z"][0]["a"], np.zeros((2, 3, 3)))
    close(engine(bprop.hessian(lambda x: (x**3).sum()))(a), np.diag(6 * a))
    close(engine(bprop.hessian(lambda x: x * x[0]))(a)[1], [[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    (aa, ab), (ba, bb) = engine(bprop.hessian(lambda a, b: (a * a * b).sum(), (0, 1)))(a, a)
    close([aa, ab, ba, bb], [np.diag(2 * a)] * 3 + [np.zeros((3, 3))])


def test_an_eager_jacobian_may_branch_on_its_data():
    close(bprop.jacobian(lambda x: x * x if x[0] > 0 else -x)(np.array([1.0, 2.0])), [[2, 0], [0, 4]])


@engines
def test_sparse_matrices_are_the_dense_ones(engine):
    def energy(x, k):
        return (k * (x[1:] - x[:-1]) ** 4).sum()

    x = RNG.normal(size=9)
    close(ops.ToDense(engine(bprop.sparse_hessian(energy))(x, 3.0)), bprop.hessian(energy)(x, 3.0))
    assert ops.CSRTensorGetValues(engine(bprop.sparse_jacobian(lambda x: x[1:] * x[:-1]))(x)).shape == (16,)


@engines
def test_a_checkpoint_has_the_gradients_of_its_function(engine):
    def block(x, *, scale, name):
        return {name: ops.Sin(x * scale) * x}

    def loss(wrap):
        return lambda x, k: wrap(block)(x, scale=k, name="y")["y"].sum()

    x, k = RNG.normal(size=3), RNG.normal(size=3)
    close(engine(bprop.grad(loss(bprop.checkpoint), (0, 1)))(x, k), bprop.grad(loss(lambda f: f), (0, 1))(x, k))
