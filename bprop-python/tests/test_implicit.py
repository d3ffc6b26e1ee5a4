"""The implicit solvers, and strong zeros."""

import numpy as np
import pytest

import bprop
from bprop import ops

engines = pytest.mark.parametrize("wrap", [lambda f: f, bprop.jit])


@engines
@pytest.mark.parametrize(
    "cube_root",
    [
        lambda a: bprop.root(lambda x: x**3 - a, 1.0),
        lambda a: bprop.fixed_point(lambda s: {"x": (2 * s["x"] + a / s["x"] ** 2) / 3}, {"x": a})["x"],
    ],
)
def test_a_cube_root(wrap, cube_root):
    def orders(a):
        return cube_root(a), bprop.grad(cube_root)(a), *bprop.jvp(bprop.grad(cube_root), a, 1.0)

    np.testing.assert_allclose([float(x) for x in wrap(orders)(np.float64(8))], [2, 1 / 12, 1 / 12, -1 / 144], 1e-11)


@engines
def test_a_linear_system(wrap):
    a, b = np.array([[3.0, 1.0], [-1.0, 2.0]]), np.array([1.0, 2.0])
    da, db = wrap(bprop.grad(lambda a, b: bprop.linear_solve(lambda x: a @ x, b).sum(), (0, 1)))(a, b)
    adjoint = np.linalg.solve(a.T, np.ones(2))
    np.testing.assert_allclose(np.asarray(db), adjoint, 1e-11)
    np.testing.assert_allclose(np.asarray(da), -np.outer(adjoint, np.linalg.solve(a, b)), atol=1e-12)


def test_steps_that_do_not_converge_raise():
    with pytest.raises(ValueError, match="fixed_point: does not converge in 9 steps"):
        bprop.fixed_point(lambda x: -x, 1.0, max_steps=9)


@engines
def test_strong_zeros_hold_in_their_context(wrap):
    slope, x = wrap(bprop.grad(lambda x: ops.Select(x > 0, ops.Sqrt(x), 0.0).sum())), np.array([0.0, -1.0, 4.0])
    with bprop.strong_zeros():
        assert slope(x).tolist() == [0, 0, 0.25]
        with bprop.override("Sqrt", lambda x, out, dout: dout * x**-0.5):
            assert slope(x).tolist() == [0, 0, 0.5]
    assert np.isnan(slope(x).tolist()[:2]).all()
