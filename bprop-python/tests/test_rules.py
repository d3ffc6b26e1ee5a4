"""Python bprops, overrides and the policy."""

import threading
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bprop
from bprop import ops

X = np.array([0.5, 1.0])


def total(primitive):
    return lambda x: primitive(x).sum()


def constant_slope(slope):
    return lambda x, out, dout: (slope * dout,)


@pytest.fixture
def sinh():
    """A primitive that these tests keep opted out, and that no others use."""
    bprop.deny("Sinh")
    yield ops.Sinh
    bprop.unregister("Sinh")


def test_a_bprop_runs_once_for_each_signature(sinh, engine):
    shapes = []

    @bprop.register("Sinh")
    def rule(x, out, dout):
        shapes.append(x.shape)
        return (dout * ops.Cosh(x),)

    slope = engine(bprop.grad(total(sinh)))
    for x in (X, X + 1, np.ones(3), X + 2):
        assert_allclose(slope(x), np.cosh(x))
    assert shapes == [(2,), (3,)]


def test_a_bprop_is_differentiable_again_in_both_directions(sinh, engine):
    bprop.register("Sinh")(lambda x, out, dout: (dout * x**3,))
    assert engine(bprop.grad(bprop.grad(sinh)))(np.array(2.0)).item() == 12
    assert engine(lambda x: bprop.jvp(sinh, x, 1.0)[1])(np.array(2.0)).item() == 8


def test_registering_and_removing_reach_cached_plans(sinh, engine):
    slope = engine(bprop.grad(total(sinh)))
    for factor in (2, 3):
        bprop.register("Sinh")(constant_slope(factor))
        assert_array_equal(slope(X), [factor, factor])
    bprop.unregister("Sinh")
    with pytest.raises(RuntimeError, match=r"Sinh.*opted out"):
        slope(X)


def test_the_order_of_resolution():
    assert (bprop.resolve("Cos").source, bprop.resolve("MatrixSolve").source) == ("native", "fallback")
    bprop.register("Cos")(constant_slope(1))
    bprop.register("MatrixSolve")(lambda a, b, out, dout: (None, None))
    assert (bprop.resolve("Cos").source, bprop.resolve("MatrixSolve").source) == ("native", "python")
    assert bprop.resolve(ops.MatrixSolve).file == __file__
    bprop.allow("MatrixSolve")
    assert bprop.resolve("MatrixSolve").source == "native"
    assert bprop.resolve("Less") == ("none", "no input has a gradient", None, None)
    bprop.unregister("Cos")


@pytest.mark.parametrize("function", [bprop.register, bprop.deny, bprop.allow, bprop.resolve, bprop.check])
def test_an_unknown_name_gets_a_suggestion(function):
    with pytest.raises(ValueError, match="did you mean `Mul`"):
        function("mul")


def test_an_override_makes_a_straight_through_estimator(engine):
    with bprop.override("Round", lambda x, out, dout: (dout,)):
        assert_array_equal(engine(bprop.grad(total(ops.Round)))(X), [1, 1])


def test_a_rule_that_would_never_run_is_refused():
    with pytest.raises(ValueError, match="StopGradient: no input has a gradient"):
        bprop.override("StopGradient", constant_slope(1))
    with pytest.raises(ValueError, match="Less: no input has a gradient"):
        bprop.register("Less")(lambda x, y, out, dout: (dout, dout))


def test_overrides_nest_and_end_even_by_an_error(engine):
    slope = engine(bprop.grad(total(ops.Sin)))
    with bprop.override("Sin", constant_slope(2)):
        with pytest.raises(KeyError), bprop.override("Sin", constant_slope(3)):  # noqa: PT012
            assert_array_equal(slope(X), [3, 3])
            raise KeyError
        assert_array_equal(slope(X), [2, 2])
    assert_allclose(slope(X), np.cos(X))


def test_an_override_holds_for_its_thread():
    seen = []
    with bprop.override("Sin", constant_slope(2)):
        thread = threading.Thread(target=lambda: seen.append(bprop.resolve("Sin").source))
        thread.start()
        thread.join()
        seen.append(bprop.resolve("Sin").source)
    assert seen == ["native", "override"]


@pytest.mark.parametrize(
    "rule",
    [
        lambda x, out, dout, *, axis: (ops.Squeeze(dout, axis) * axis,),
        lambda x, out, dout, axis: (ops.Squeeze(dout, axis) * axis,),
        lambda x, axis, out, dout: (ops.Squeeze(dout, axis) * axis,),
        lambda x, out, dout, **named: ops.Squeeze(dout, named["axis"]) * named["axis"],
    ],
)
def test_a_bprop_gets_the_attributes_that_it_names(rule):
    with bprop.override("ExpandDims", rule):
        assert_array_equal(bprop.grad(lambda x: ops.ExpandDims(x, -1).sum())(X), [-1, -1])


def test_tuple_inputs_several_outputs_and_absent_inputs(engine):
    with bprop.override("Concat", lambda xs, out, dout: ((None, 5 * dout[2:]),)):
        joined = engine(bprop.grad(lambda a, b: ops.Concat((a, b), 0).sum(), (0, 1)))(X, X)
    assert_array_equal(joined, [[0, 0], [5, 5]])
    with bprop.override("Split", lambda x, out, dout: (ops.Concat(dout[::-1], 0),)):
        assert_array_equal(engine(bprop.grad(lambda x: ops.Split(x, 0, 2)[0].sum()))(X), [0, 1])
    with bprop.override("Dense", lambda x, w, b, out, dout: (x if b is None else -x, None, None)):
        assert_array_equal(engine(bprop.grad(lambda x: ops.Dense(x, np.ones((1, 2))).sum()))(X[None]), [X])


def test_a_bprop_can_branch_on_data(engine):
    def rule(x, out, dout):
        return (bprop.cond(x.sum() > 0, lambda: 2 * dout, lambda: 3 * dout),)

    with bprop.override("Sin", rule):
        slope = engine(bprop.grad(total(ops.Sin)))
        assert_array_equal([slope(X), slope(-X)], [[2, 2], [3, 3]])


@pytest.mark.parametrize(
    ("raised", "kind"), [(TypeError, TypeError), (ValueError, ValueError), (KeyError, RuntimeError)]
)
def test_an_exception_keeps_its_kind_cause_and_traceback(raised, kind, engine):
    original = raised("bad axis")

    def helper():
        raise original

    with bprop.override("Sin", lambda x, out, dout: helper()), pytest.raises(kind, match=r"Sin.*bad axis") as caught:
        engine(bprop.grad(total(ops.Sin)))(X)
    assert caught.value.__cause__ is original
    assert [frame.name for frame in traceback.extract_tb(original.__traceback__)][-2:] == ["<lambda>", "helper"]


@pytest.mark.parametrize(
    ("rule", "kind", "phrase"),
    [
        (lambda x, y, out, dout: (dout,), RuntimeError, "1 gradients for 2 inputs"),
        (lambda x, y, out, dout: (dout[:1, None] * np.ones(3), dout), ValueError, r"gradient of `x` is f64\[1, ?3\]"),
        (lambda x, y, out, dout: (dout.astype("f32"), dout), TypeError, "gradient of `x` is f32"),
        (lambda x, y, out, dout: ("a", "b"), TypeError, "not a str"),
        (lambda x, y, out, dout: None, TypeError, "not None"),
        (lambda x, y, out, dout: (np.asarray(x), dout), RuntimeError, "no data"),
    ],
)
def test_a_faulty_bprop_is_an_error_that_names_the_primitive(rule, kind, phrase, engine):
    with bprop.override("Mul", rule), pytest.raises(kind, match=f"(?s)Mul.*{phrase}"):
        engine(bprop.grad(lambda x: (x * x).sum()))(X)


def test_a_wrong_signature_is_refused_at_once():
    with pytest.raises(TypeError, match=r"Mul.*\(x, y, out, dout\)"):
        bprop.register("Mul")(lambda x, dout: (dout,))


def test_a_node_that_escapes_its_bprop_is_an_error():
    kept = []
    with bprop.override("Sin", lambda x, out, dout: kept.append(x) or (dout,)):
        bprop.grad(ops.Sin)(1.0)
    with pytest.raises(RuntimeError, match="outside the rule"):
        kept[0] + 1


def test_a_bprop_that_differentiates_its_own_primitive_is_an_error(engine):
    def rule(x, out, dout):
        return (dout * bprop.grad(total(ops.Sin))(x),)

    with bprop.override("Sin", rule), pytest.raises(RuntimeError, match=r"Sin.*needs that rule again"):
        engine(bprop.grad(total(ops.Sin)))(X)


def test_an_interrupt_in_a_bprop_comes_through_and_is_not_remembered(engine):
    pending = [KeyboardInterrupt()]

    def rule(x, out, dout):
        if pending:
            raise pending.pop()
        return (dout,)

    slope = engine(bprop.grad(total(ops.Sin)))
    with bprop.override("Sin", rule):
        with pytest.raises(KeyboardInterrupt):
            slope(X)
        assert_array_equal(slope(X), [1, 1])


def test_check_tells_a_right_bprop_from_a_wrong_one():
    with bprop.override("Sin", lambda x, out, dout: (dout * ops.Cos(x),)):
        assert bprop.check("Sin").source == "override"
    with bprop.override("Sin", constant_slope(2)), pytest.raises((RuntimeError, ValueError), match=r"test_rules\.py"):
        bprop.check("Sin")
