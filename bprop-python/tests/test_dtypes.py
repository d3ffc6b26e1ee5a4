"""Complex numbers, 16-bit floats and bytes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bprop
from bprop import Tensor, grad, ops

Z = np.array([1 + 2j, -0.5 + 0.25j])


def test_complex_numbers_are_operands_and_results(engine):
    y = engine(lambda z: z * 2j + 1)(bprop.Tensor(Z.astype(np.complex64)))
    assert_array_equal(y.numpy(), (Z * 2j + 1).astype(np.complex64), strict=True)
    assert complex(y[0]) == y[0].item() == -3 + 2j
    assert_allclose(engine(grad(lambda z: (abs(z) ** 2).sum()))(Z).numpy(), 2 * Z)
    assert_allclose(engine(ops.FFT)(Z).numpy(), np.fft.fft(Z))


def test_a_bprop_takes_complex_numbers_only_if_it_says_so(engine):
    def slope(rule):
        with bprop.override("Square", rule):
            return engine(grad(lambda z: ops.Real(ops.Square(z)).sum()))(Z).numpy()

    assert_allclose(slope(bprop.holomorphic(lambda x, out, dout: (6 * x * dout,))), 6 * Z.conj())
    assert_allclose(slope(bprop.takes_complex(lambda x, out, dout: (4 * ops.Conj(x) * dout,))), 4 * Z.conj())
    with pytest.raises(TypeError, match=r"Square.*holomorphic"):
        slope(lambda x, out, dout: (2 * x * dout,))


def test_so_does_a_custom_gradient(engine):
    def square(x):
        return x * x, lambda dout: 2 * x * dout

    def slope(f):
        return engine(grad(lambda z: ops.Real(bprop.custom_gradient(f)(z)).sum()))(Z).numpy()

    with pytest.raises(TypeError, match="holomorphic"):
        slope(square)
    assert_allclose(slope(bprop.holomorphic(square)), 2 * Z.conj())


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_16_bit_floats_are_summed_wide(engine, name):
    dtype = np.dtype(pytest.importorskip("ml_dtypes").bfloat16 if name == "bfloat16" else name)
    x = np.full((2, 4096), 0.5, dtype).T
    value, slope = engine(bprop.value_and_grad(lambda x: (x * x).sum()))(x)
    assert (value.dtype, value.item()) == (dtype, 2048)
    assert_array_equal(slope.numpy(), np.ones_like(x), strict=True)


def test_bytes_are_data():
    pixels = Tensor(np.array([0, 200], np.uint8))
    assert (pixels > 100).tolist() == [False, True]
    with pytest.raises(TypeError, match="Add"):
        ops.Add(pixels, pixels)
