import inspect

import numpy as np
import pytest

import bprop
from bprop import ops


def root(x):
    return ops.Sqrt(x)


ROOT_LINE = f"{__file__}:{root.__code__.co_firstlineno + 1}"


def masked_root(x):
    return ops.Select(x > 0, root(x), 0.0).sum()


def anomaly(f, *arguments):
    with bprop.detect_anomalies(), pytest.raises(ValueError, match="called at") as raised:
        f(*arguments)
    return str(raised.value)


def test_an_anomaly_names_the_python_line(engine):
    step, rule = engine(bprop.grad(masked_root)), bprop.resolve("Sqrt")
    assert np.isnan(step(np.array([4.0, -1.0])).numpy()[1])
    assert anomaly(step, np.array([4.0, -1.0])) == f"Sqrt: NaN at [1] in the output (called at {ROOT_LINE})"
    assert anomaly(step, np.array([4.0, 0.0])) == (
        f"Sqrt: NaN at [1] in the gradient of `x`, by the rule at {rule.file}:{rule.line} (called at {ROOT_LINE})"
    )
    assert np.isnan(step(np.array([4.0, -1.0])).numpy()[1])


def test_operators_and_numpy_functions_are_placed_too(engine):
    line = inspect.currentframe().f_lineno + 1
    for f, name in [(lambda x: x / 0.0, "Div"), (lambda x: np.sum(x), "ReduceSum")]:
        message = anomaly(engine(f), bprop.Tensor([1e308, 1e308]))
        assert message.startswith(name)
        assert message.endswith(f"{__file__}:{line})")


def test_an_anomaly_names_a_python_rule(engine):
    def broken(x, out, dout):
        return dout / (x - x)

    with bprop.override("Sqrt", broken):
        message = anomaly(engine(bprop.grad(root)), np.array(1.0))
    assert f"by the rule at {__file__}:{broken.__code__.co_firstlineno} (called at {ROOT_LINE})" in message


def test_a_custom_gradient_is_watched(engine):
    @bprop.custom_gradient
    def steep(x):
        return x * 2.0, lambda dout: dout / x

    assert anomaly(engine(bprop.grad(steep)), np.array(0.0)).startswith("Div: inf")
    with bprop.detect_anomalies():
        assert engine(lambda x: bprop.jvp(steep, x, x))(np.array(4.0))[1].item() == 1.0


def test_the_mode_nests_and_outlasts_an_override():
    with bprop.detect_anomalies():
        with bprop.detect_anomalies(), bprop.override("Sin", lambda x, out, dout: dout):
            pass
        with pytest.raises(ValueError, match="Sqrt"):
            root(-1.0)
    assert np.isnan(root(-1.0).item())


def test_explain():
    page = bprop.explain(ops.MatMul, [(2, 3), (4, 3)], attrs={"transpose_b": True}, wrt="x", dtype=np.float32)
    assert "x.grad = MatMul(dout, w)" in page
    assert "w: 48 bytes" in page
    with bprop.override("Sin", lambda x, out, dout: dout * (x + out)):
        assert "x.grad = dout * (x + out)" in bprop.explain("Sin")
    with pytest.raises(ValueError, match="did you mean `Softmax`"):
        bprop.explain("Sofmax")
    with pytest.raises(ValueError, match="negative"):
        bprop.explain("Sin", [(-1,)])


def test_every_primitive_is_explained():
    for name in dir(ops):
        assert bprop.explain(name).startswith(f"{name}(")


def test_a_drawing_lists_a_program_and_a_notebook_gets_its_picture_from_graphviz(tmp_path, monkeypatch):
    drawing = bprop.draw(lambda x, n: ops.Sin(bprop.named(x, "angle")) * n, np.ones(3), 2, stage="expanded")
    assert "Sin(angle)" in str(drawing)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert drawing._repr_svg_() is None
    (tmp_path / "dot").write_text('#!/bin/sh\nread first\necho "<svg>$1 $first"\n')
    (tmp_path / "dot").chmod(0o755)
    assert drawing._repr_svg_().startswith("<svg>-Tsvg digraph")


def test_a_profile_has_what_ran():
    result, profile = bprop.profile(bprop.grad(lambda x, scale: ops.Sin(x).sum() * scale), np.zeros(3), scale=2)
    assert result.tolist() == [2, 2, 2]
    assert {"Sin", "Cos"} <= {name for entry in profile.entries for name in entry.primitives}
    assert "(total)" in repr(profile)


def test_threads_and_limits_can_be_set():
    limits, depth = bprop.limits, bprop.limits.call_depth()
    try:
        limits.set_threads(3)
        limits.set_call_depth(100)
        assert limits.threads() == 3
        with pytest.raises(RuntimeError, match=r"`bprop\.limits\.set_call_depth`"):
            bprop.jit(lambda x: bprop.while_loop(lambda x: x > 0, lambda x: x + 1, x))(np.array(1))
    finally:
        limits.set_threads(0)
        limits.set_call_depth(depth)
