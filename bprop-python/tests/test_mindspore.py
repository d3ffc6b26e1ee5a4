"""A call in MindSpore's form works or fails, as docs/mindspore.md says."""

import numpy as np
import pytest

from bprop import Tensor, ops

INDICES, IMAGE, TABLE = np.array([0, 2]), np.ones((1, 1, 2, 2)), np.zeros((3, 3), int)
ONE, POINTS = np.ones(1), np.array([[0, 1]])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("OneHot", (INDICES, 3, Tensor(1.0), Tensor(0.0))),
        ("OneHot", (INDICES, 3, Tensor(0), Tensor(1))),
        ("OneHot", (INDICES, Tensor(3), Tensor(1), Tensor(0))),
        ("OneHot", (INDICES, Tensor(3), Tensor(0.0), Tensor(1.0))),
        ("OneHot", (INDICES, 3, 0.0, 1.0)),
        ("OneHot", (INDICES, 3, 1, 0)),
        ("GatherD", (ONE, 0, np.array([0]))),
        ("IndexFill", (TABLE, 0, Tensor(2), Tensor(1))),
        ("IndexFill", (TABLE, 0, INDICES, 1)),
        ("GroupNorm", (IMAGE, 1, ONE, ONE)),
        ("Polygamma", (Tensor(1), Tensor(2.0))),
        ("SparseDenseCwiseMul", (POINTS, ONE, np.array([2, 2]), np.full(2, 2.0))),
        ("SparseTensorDenseMatmul", (POINTS, ONE, np.array([2, 2]), np.ones((2, 2)))),
        ("ResizeBilinearV2", (IMAGE, (4, 4))),
        ("Conv2DTranspose", (IMAGE, IMAGE, (1, 1, 3, 3))),
        ("BatchNorm", (IMAGE, ONE, ONE, ONE, ONE, True, 1e-5, 0.1)),
    ],
)
def test_another_order_is_refused(name, arguments):
    with pytest.raises((TypeError, ValueError), match=name):
        getattr(ops, name)(*arguments)


def test_the_declared_order_works():
    for arguments in [(1, 0, 3), (1.0, 0.0, np.int64(3)), (Tensor(1), Tensor(0), Tensor(3))]:
        assert ops.OneHot(INDICES, *arguments).tolist() == [[1, 0, 0], [0, 0, 1]]
    assert ops.OneHot(INDICES, 1, 0, depth=0).shape == (2, 0)
    assert ops.IndexFill(TABLE, INDICES, 7, 0).tolist() == [[7] * 3, [0] * 3, [7] * 3]


def test_another_name_for_a_primitive_leads_to_it():
    with pytest.raises(AttributeError, match="use `ReduceSum`"):
        ops.SumExt(np.ones(2))
