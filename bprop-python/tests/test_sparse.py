"""Sparse tensors through `ops`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bprop
from bprop import ops

INDPTR, INDICES, VALUES = np.array([0, 1, 3]), np.array([1, 0, 2]), np.array([1.0, 2.0, 3.0])


def matrix():
    return ops.MakeCSRTensor(INDPTR, INDICES, VALUES, dense_shape=(2, 3))


def test_a_gradient_keeps_the_pattern(engine):
    gradient = engine(bprop.grad(lambda a: (ops.ToDense(a) ** 2).sum()))(matrix())
    assert gradient.shape == (2, 3)
    assert_array_equal(ops.CSRTensorGetIndices(gradient).numpy(), INDICES)
    assert_array_equal(ops.CSRTensorGetValues(gradient).numpy(), 2 * VALUES)


def test_a_sparse_tensor_is_not_taken_for_a_dense_one():
    assert "CSR" in repr(matrix())
    for use in [lambda a: a.numpy(), lambda a: a + 1, lambda a: a[0], np.asarray]:
        with pytest.raises(TypeError, match="must be dense"):
            use(matrix())


def test_bad_parts_are_refused():
    with pytest.raises(ValueError, match="sorted"):
        ops.MakeCSRTensor(np.array([0, 4, 3]), INDICES, VALUES, dense_shape=(2, 3))


def test_a_python_bprop_gets_a_dense_dout(engine):
    def picked(x):
        return ops.EmbeddingLookup(ops.Identity(x), np.array([1, 1]), offset=0).sum()

    with bprop.override("Identity", lambda x, out, dout: (dout * 3,)):
        assert_array_equal(engine(bprop.grad(picked))(np.ones((2, 1))).numpy(), [[0.0], [6.0]])
