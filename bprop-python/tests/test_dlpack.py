"""Tensors to and from other libraries, none of which can change one."""

import gc
import sys

import numpy as np
import pytest

import bprop
from bprop import Tensor, ops

X = np.arange(24.0).reshape(2, 3, 4)


class Legacy:
    """An array of a library from before version 1 of DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.device


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16", "u1", "i1", "i4", "i8", "?"])
def test_every_dtype_and_layout_goes_both_ways(dtype):
    x = X.astype(dtype)
    for view in (x, x.T, x[::-1, 1:, ::2], x[:0], x[1, 1, 1, ...]):
        for source in (view, Legacy(view)):
            tensor = bprop.from_dlpack(source)
            for array in (tensor.numpy(), np.from_dlpack(tensor), np.from_dlpack(Legacy(tensor))):
                np.testing.assert_array_equal(array, view, strict=True)


def test_a_write_on_either_side_changes_no_tensor_and_no_gradient():
    array = X.copy()
    frozen = array.view()
    frozen.flags.writeable = False
    x = bprop.from_dlpack(frozen)
    y, pullback = bprop.vjp(lambda x: ops.Exp(x) * x, x)
    for memory in (array, np.from_dlpack(x), np.from_dlpack(y), np.asarray(x)):
        memory[...] = 0
    np.testing.assert_allclose(pullback(np.ones_like(X))[0], np.exp(X) * (1 + X))
    with pytest.raises(BufferError, match="may be written"):
        bprop.from_dlpack(frozen, copy=False)


def test_without_a_copy_the_memory_is_read_only_and_outlives_the_tensor():
    tensor = Tensor(X)
    shared, turned = np.from_dlpack(tensor, copy=False), np.from_dlpack(tensor[::-1].T, copy=False)
    assert np.shares_memory(shared, turned)
    assert not shared.flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)
    del tensor
    Tensor(X) * 0
    np.testing.assert_array_equal(turned, X[::-1].T)


def test_the_producer_is_released():
    array = X.astype(np.uint16)
    before = sys.getrefcount(array)
    with pytest.raises(TypeError, match="uint16 is not supported"):
        bprop.from_dlpack(array)
    bprop.from_dlpack(array.view(np.bool_))
    gc.collect()
    assert sys.getrefcount(array) == before


def test_no_gradient_is_lost(engine):
    assert engine(bprop.grad(lambda x: bprop.from_dlpack(x, copy=True) * 3))(np.float64(1)).item() == 3
    with pytest.raises(BufferError, match="lose its gradient"):
        engine(bprop.grad(lambda x: x * np.from_dlpack(x)))(np.float64(1))


def test_bad_input_is_refused():
    with pytest.raises(BufferError, match="device of type 2"):
        bprop.from_dlpack(Legacy(X, device=(2, 0)))
    with pytest.raises(TypeError, match="list has no `__dlpack__`"):
        bprop.from_dlpack([1.0])
    with pytest.raises(BufferError, match="cannot move"):
        Tensor(X).__dlpack__(dl_device=(2, 0))


def test_pytorch_gets_and_gives_copies():
    torch = pytest.importorskip("torch")
    theirs = torch.tensor(X)
    ours = bprop.from_dlpack(theirs.mT)
    back = torch.from_dlpack(ours)
    assert torch.equal(back, theirs.mT)
    theirs.zero_(), back.zero_()
    np.testing.assert_array_equal(ours, X.mT)
    with pytest.raises(BufferError, match="read-only"):
        torch.from_dlpack(ours, copy=False)
    with pytest.raises(BufferError, match="require gradient"):
        bprop.from_dlpack(theirs.requires_grad_())


def test_an_array_of_jax_is_shared_and_stays_as_it_is():
    jax = pytest.importorskip("jax")
    theirs = jax.numpy.arange(1000.0) * 1
    ours = bprop.from_dlpack(theirs, copy=False)
    assert np.from_dlpack(ours, copy=False).ctypes.data == theirs.unsafe_buffer_pointer()
    assert (
        np.from_dlpack(bprop.from_dlpack(theirs, copy=True), copy=False).ctypes.data != theirs.unsafe_buffer_pointer()
    )
    jax.jit(lambda x: x * 0, donate_argnums=0)(theirs).block_until_ready()
    np.testing.assert_array_equal(jax.dlpack.from_dlpack(ours), np.arange(1000.0))
