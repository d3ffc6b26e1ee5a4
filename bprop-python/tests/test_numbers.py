"""Python numbers in control flow and beside integer tensors give what they give in plain Python and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bprop
from bprop import cond, grad, jit, ops, scan, while_loop

f32, f64 = np.float32, np.float64


@pytest.fixture(params=[lambda f: f, jit], ids=["eager", "jit"])
def engine(request):
    return request.param


def same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=1e-6 if expected.dtype == f32 else 1e-14)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("number", [2, 0.5])
def test_either_arm_of_a_cond_may_be_a_number(engine, dtype, number):
    first = engine(bprop.value_and_grad(lambda x: cond(x < 0, lambda: number, lambda: x * x) * x))
    second = engine(bprop.value_and_grad(lambda x: cond(x > 0, lambda: x * x, lambda: number) * x))
    for f in first, second:
        same(f(dtype(3)), dtype([27, 27]))
        same(f(dtype(-3)), dtype([-3 * number, number]))


def test_arms_that_are_all_numbers_give_a_number(engine):
    step = engine(lambda x: cond(x < 0, lambda: 0, lambda: cond(x < 1, lambda: 0.1, lambda: 1)))
    for x, expected in (-1, 0), (0.5, 0.1), (2, 1):
        same(step(f32(x)) * f64(1), f64(expected))
        same(step(f32(x)) * f32(1), f32(expected))


def test_an_integer_arm_keeps_every_digit(engine):
    choose = engine(lambda n: cond(n < 0, lambda: 2**60 + 1, lambda: n))
    assert [choose(np.int64(n)).item() for n in (-1, 2**60 + 3)] == [2**60 + 1, 2**60 + 3]
    same(engine(lambda n: cond(n < 0, lambda: 7, lambda: n) + n)(np.int32(-1)), np.int32(6))


def test_arms_that_cannot_share_a_dtype_are_refused():
    for then, otherwise in (0.5, np.int32(1)), (np.int32(1), 0.5), (1, True), (f32(1), f64(1)):
        with pytest.raises(TypeError, match="arms of `cond` differ"):
            jit(lambda x, a=then, b=otherwise: cond(x > 0, lambda: a, lambda: b))(f32(1))


@pytest.mark.parametrize("start", [0, 0.0])
@pytest.mark.parametrize("dtype", [f32, f64])
def test_a_sum_takes_the_dtype_of_its_terms_and_not_of_its_neighbour(engine, start, dtype):
    def total(x, neighbour):
        return while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1], s[2] + x * s[0]), (0, neighbour, start))[2]

    for neighbour in f32(0), f64(0):
        same(engine(total)(dtype(0.1), neighbour), 3 * dtype(0.1))
        same(engine(grad(total))(dtype(0.1), neighbour), dtype(3))


def test_a_clock_beside_single_precision_keeps_double_precision(engine):
    def clock(x):
        return while_loop(lambda s: s[0] < 0.95, lambda s: (s[0] + 0.1, s[1] * s[0] + 1), (0.0, x))

    time, expected = 0.0, f32(1)
    while time < 0.95:
        time, expected = time + 0.1, expected * time + 1
    found = engine(clock)(f32(1))
    assert found[0].item() == time
    same(found[1], expected)
    same(found[0] + found[1], time + expected)


def test_a_counter_serves_as_an_exponent_and_as_an_index(engine):
    def series(table):
        def step(s):
            return s[0] + 1, s[1] + 2.0 ** -s[0] * ops.Gather(table, s[0], 0) + s[0] / 4

        return while_loop(lambda s: s[0] < 3, step, (0, 0.0))[1]

    same(engine(series)(f32([1, 1, 1])), f32(2.5))
    same(engine(grad(series))(f64([1, 1, 1])), f64([1, 0.5, 0.25]))


def test_a_dtype_travels_through_the_state_of_a_scan_to_its_results(engine):
    def delayed(xs):
        return scan(lambda s, x: ((s[1], s[1] + x), s[0]), (0.0, 0), xs)

    (before, last), history = engine(delayed)(f32([1, 2, 3, 4]))
    same(before, f32(6))
    same(last, f32(10))
    same(history, f32([0, 0, 1, 3]))


def test_a_state_that_changes_its_shape_or_dtype_is_refused(engine):
    with pytest.raises(ValueError, match="states before and after"):
        engine(lambda x: while_loop(lambda s: s.sum() < 1, lambda s: s + x, 0.0))(np.ones(2))
    with pytest.raises(TypeError, match="states before and after"):
        engine(lambda x: scan(lambda s, x: (x, ()), f32(0), x))(np.ones(2))


@pytest.mark.parametrize(
    "f",
    [
        lambda n: 2.0**-n,
        lambda n: 2**-n,
        lambda n: n**-1,
        lambda n: n * 2e9,
        lambda n: 10.0 ** (10 * n),
        lambda n: (n + 2**30).sum(),
    ],
)
def test_an_integer_result_that_numpy_would_not_give_is_an_error(engine, f):
    with pytest.raises(ValueError, match=r"became .* in .*(astype|dtype=)"):
        engine(f)(bprop.Tensor([1, 2], np.int32))


def test_a_float_beside_integers_is_fine_where_it_is_exact(engine):
    same(engine(lambda n: (2.0**n * 3.0).sum())(bprop.Tensor([1, 2], np.int32)), np.int32(18))


@pytest.mark.parametrize("join", [ops.Stack, ops.Concat])
def test_a_lone_tensor_for_a_tuple_gets_a_warning(join):
    with pytest.warns(UserWarning, match="tuple of one"):
        join(np.ones((2, 3)))
