"""Functions for the bridges to wrap: each is a package, a function of its tensors, and NumPy arguments."""

import numpy as np
import pytest
import sorting

import bprop
from bprop import ops


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.3, 1.3, shape)


def snake(x, alpha):
    return x + ops.Sin(alpha * x) ** 2 / alpha


def sorted_cubes(x):
    return sorting.ops.CubesWithOrder(x)[0]


def recurrence(w, xs):
    return bprop.scan(lambda state, x: (ops.Tanh(w * state + x), state * x), xs[0], xs)


@bprop.custom_gradient
def softplus(x):
    return ops.Log(1 + ops.Exp(x)), lambda dout: dout * ops.Sigmoid(x)


@bprop.custom_gradient
def clipping_gradient(x):
    return x * 1, lambda dout: ops.Minimum(dout, 1.0)


def branch(x):
    return bprop.cond(x.sum() > 2, lambda x: x * x, ops.Sin, x)


cube = bprop.primitive(lambda x: x**3, rule=lambda x, out, dout: 3 * x * x * dout, name="Cube")
half_written = bprop.primitive(lambda x, y: x * y, rule=lambda x, y, out, dout: (dout * y, NotImplemented), name="Half")

_CASES = {
    "element-wise": (bprop, snake, [floats(2, 3), floats(3)]),
    "a rule that reads the output": (bprop, ops.Exp, [floats(3)]),
    "a rule that reads nothing": (bprop, lambda x, y: x + y, [floats(3), floats()]),
    "the identity": (bprop, lambda x: (x, x.T), [floats(2, 3)]),
    "a layer": (bprop, lambda x, w: ops.Tanh(x @ w), [floats(2, 3), floats(3, 2)]),
    "a kernel pair with a residual": (sorting, sorted_cubes, [floats(4)]),
    "two outputs": (bprop, lambda x, y: (ops.Exp(x * y), (x / y).sum()), [floats(3), floats(3, seed=1)]),
    "a scan": (bprop, recurrence, [floats(2), floats(3, 2)]),
    "a branch": (bprop, branch, [floats(3)]),
    "a custom gradient": (bprop, lambda x: softplus(x) * x, [floats(3)]),
    "a primitive in Python": (bprop, lambda x: cube(ops.Sin(x)), [floats(3)]),
    "an equation": (bprop, lambda a: bprop.fixed_point(lambda x: ops.Cos(a * x) / 2, a, tolerance=1e-14), [floats(2)]),
    "a checkpoint": (bprop, bprop.checkpoint(snake), [floats(3), floats(3, seed=1)]),
    "an integer input": (bprop, lambda x, rows: ops.Gather(x * x, rows, 0), [floats(3, 2), np.array([2, 0, 2])]),
    "an integer output": (bprop, lambda x: ops.TopK(x * x, k=2), [floats(4)]),
}

each_case = pytest.mark.parametrize(("package", "f", "arguments"), _CASES.values(), ids=_CASES)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-9, atol=1e-12, strict=True)
