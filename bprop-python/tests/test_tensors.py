"""Arrays in and out, operators, indexing and `ops`."""

import inspect
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bprop
from bprop import Tensor, ops

CUBE = np.arange(24.0).reshape(2, 3, 4)


def assert_same(tensor, array):
    assert isinstance(tensor, Tensor)
    assert (tensor.shape, tensor.dtype) == (np.shape(array), array.dtype.newbyteorder("="))
    assert_allclose(tensor.numpy(), array, rtol=1e-6)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "c8", "c16", "u1", "i1", "i4", "i8", "?", ">f4", ">f8", ">i4", ">c8"]
)
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, 1:, ::2],
        lambda a: a[:0],
        lambda a: a[1, 1, 1, ...],
        lambda a: np.broadcast_to(a[0, 0], (5, 4)),
        lambda a: np.frombuffer(b"-" + a.tobytes(), a.dtype, offset=1),
    ],
)
def test_any_layout_goes_in_and_comes_out(dtype, view):
    array = view(CUBE.astype(dtype))
    assert_same(Tensor(array), array)


@pytest.mark.parametrize("dtype", ["int16", "uint32", "object", "datetime64[s]"])
def test_an_unsupported_dtype_is_named(dtype):
    for use in (Tensor, ops.Neg, bprop.grad(ops.Neg), bprop.jit(ops.Neg)):
        with pytest.raises(TypeError, match=dtype[:8]):
            use(np.zeros(2, dtype))


def test_a_huge_view_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="bytes"):
        Tensor(np.broadcast_to(1.0, (10**6, 10**6)))


def test_arrays_share_no_memory_with_tensors():
    x, weight = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    y, pullback = bprop.vjp(lambda x: x * x * weight, x)
    x[:] = weight[:] = np.asarray(y)[:] = 0
    assert_array_equal([y, pullback(np.ones(2))[0]], [[3, 16], [6, 16]])


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_agree_with_numpy_and_numbers_take_the_other_dtype(name):
    apply, a, b = getattr(operator, name), np.float32([0.5, 2, 3]), np.float32([[2], [1.5]])
    for left, right in [(Tensor(a), Tensor(b)), (Tensor(a), b), (a, Tensor(b))]:
        assert_same(apply(left, right), apply(a, b))
    for number in (2, 1.5):
        assert_same(apply(Tensor(a), number), apply(a, number))
        assert_same(apply(number, Tensor(a)), apply(number, a))


def test_unary_and_logical_operators():
    x = np.array([-1.0, 2.0])
    for apply in (operator.neg, abs, lambda x: ~(x > 0), lambda x: (x > 0) & (x > 3) | (x < 0), np.sum, np.mean):
        assert_same(apply(Tensor(x)), apply(x))


def test_operands_that_do_not_fit_are_errors():
    with pytest.raises(TypeError, match=r"f32.*f64|f64.*f32"):
        ops.Add(Tensor([1.0], "float32"), Tensor([1.0]))
    with pytest.raises(ValueError, match="Add"):
        Tensor([1.0, 2.0]) + np.ones(3)
    with pytest.raises(TypeError):
        Tensor([1.0]) + "one"


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((5, 2, 3), (3, 4)), ((3,), (5, 3, 2))],
)
def test_matmul_agrees_with_numpy(left, right):
    a, b = (np.random.default_rng(0).random(shape) for shape in (left, right))
    assert_same(Tensor(a) @ b, a @ b)
    assert_same(a @ Tensor(b), a @ b)


@pytest.mark.parametrize(
    "index",
    np.s_[0, -1, (), ..., None, 1:, ::-1, -(10**30) : 10**30, np.int64(1), (1, 2, 3), 5:1]
    + (np.s_[..., 1], np.s_[:, None, -1:0:-2], np.s_[1, ..., None, ::3]),
    ids=repr,
)
def test_indexing_agrees_with_numpy_in_value_and_gradient(index):
    assert_same(Tensor(CUBE)[index], CUBE[index])
    chosen = np.zeros_like(CUBE)
    chosen[index] = 1
    assert_same(bprop.grad(lambda x: x[index].sum())(CUBE), chosen)


@pytest.mark.parametrize(
    ("index", "kind"),
    [(2, IndexError), ((0, 0, 0, 0), IndexError), ([0.5], TypeError), ("a", TypeError), (np.s_[::0], ValueError)],
)
def test_a_bad_index_is_refused(index, kind):
    with pytest.raises(kind):
        Tensor(CUBE)[index]


def test_methods_and_conversions():
    x = Tensor(CUBE)
    assert_same(x.T, CUBE.T)
    assert_same(x.reshape(4, -1).mean(0, keepdims=True), CUBE.reshape(4, -1).mean(0, keepdims=True))
    assert_same(x.astype(np.int32).sum(()), CUBE.astype(np.int32))
    assert_same(pickle.loads(pickle.dumps(x)), CUBE)
    assert [len(x), x.size, len(list(x)), float(x[0, 0, 1]), f"{x[0, 0, 2]:.1f}"] == [2, 24, 2, 1.0, "2.0"]


def test_repr_shows_what_is_known():
    assert repr(Tensor([1, 2], "float32")) == "Tensor([1., 2.], shape=(2,), dtype=float32)"
    assert bprop.jit(repr)(np.ones(2)) == "Tensor(f64[2] <traced>)"


@pytest.mark.parametrize("leave", [np.spacing, np.asarray, float])
def test_leaving_bprop_inside_a_derivative_is_an_error_not_a_zero(leave):
    with pytest.raises(TypeError, match="lose its gradient"):
        bprop.grad(leave)(1.0)


def test_every_primitive_has_a_signature_and_docs():
    assert len(dir(ops)) > 200
    for name in dir(ops):
        function = getattr(ops, name)
        assert function.__name__ == name
        assert f"{name}(" in function.__doc__
        inspect.signature(function)
    assert str(inspect.signature(ops.ReduceSum)) == "(x, axis=(), keep_dims=False, skip_mode=False)"
    with pytest.raises(AttributeError, match="did you mean `ReduceSum`"):
        ops.reduceSum  # noqa: B018


@pytest.mark.parametrize("dtype", [np.int64, np.dtype("int64"), "int64", "i64"])
def test_a_dtype_attribute_takes_any_spelling(dtype):
    assert ops.Argmax(CUBE, output_type=dtype).dtype == ops.Cast(CUBE, dtype).dtype == np.int64


def test_constant_inputs_become_attributes_and_tuples_are_spliced(engine):
    a = np.ones((2, 1))
    for axis in (0, np.int32(0), Tensor(0)):
        assert engine(lambda x, axis=axis: ops.ExpandDims(x, axis))(a).shape == (1, 2, 1)
    assert_array_equal(engine(lambda a, b: ops.Concat((a, b), 1))(a, 2 * a), [[1, 2], [1, 2]])
    assert_array_equal(ops.Dense(a, w=a, b=np.ones(2)), [[2, 2], [2, 2]])
    with pytest.raises(ValueError, match="only at run time"):
        bprop.jit(ops.ExpandDims)(a, np.array(0))


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: ops.Add(CUBE), "`y` is missing"),
        (lambda: ops.Sin(CUBE, 1), "too many"),
        (lambda: ops.Sin("x"), "Sin.*str"),
        (lambda: ops.ReduceSum(CUBE, axes=0), "did you mean `axis`"),
        (lambda: ops.ReduceSum(CUBE, 0, axis=0), "twice"),
        (lambda: ops.ReduceSum(CUBE, axis={}), "dict"),
    ],
)
def test_a_wrong_call_is_a_type_error(call, phrase):
    with pytest.raises(TypeError, match=phrase):
        call()


@pytest.mark.parametrize("axis", [range(10**30), np.broadcast_to(0, 10**12), np.empty((10**12, 0))])
def test_a_huge_attribute_is_refused_before_it_is_copied(axis):
    with pytest.raises(ValueError, match="`axis` has more than"):
        ops.ReduceSum(CUBE, axis=axis)


@pytest.mark.parametrize("wrap", [Tensor, np.array])
def test_a_float_tensor_is_no_integer_attribute(wrap):
    x = np.ones(2)
    for call in (lambda axis: ops.ExpandDims(x, axis), lambda axis: ops.ExpandDims(x, axis=axis)):
        assert call(wrap(0)).shape == call(0.0).shape == (1, 2)
        with pytest.raises(TypeError, match="`axis`: expected an integer"):
            call(wrap(0.0))
    with pytest.raises(TypeError, match="`shape`: expected an integer"):
        ops.Reshape(x, (wrap(2.0), 1))
    assert ops.ScalarLike(x, value=wrap(2.5)).item() == 2.5


def test_later_primitives_are_functions_that_a_star_leaves_out():
    assert {"Einsum", "Var"} <= set(dir(ops)) - set(ops.__all__)
    assert ops.Arange(start=2**60, end=2**60 + 2).tolist() == [2**60, 2**60 + 1]
    x = np.arange(4.0).reshape(2, 2)
    assert ops.Index(x, [np.array([1, 0]), np.array([-1])]).tolist() == [3.0, 1.0]

    def trace(x):
        return ops.Einsum((x, ops.Eye(2, dtype="f64")), "ij,ij")

    assert bprop.jit(bprop.grad(trace))(x).tolist() == np.eye(2).tolist()
