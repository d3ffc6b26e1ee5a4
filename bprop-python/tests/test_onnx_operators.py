"""Each operator against another runtime, under every transform, and on nodes that make no sense."""

import contextlib
import os
import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import CASES, build
from onnxruntime.capi import onnxruntime_pybind11_state as ort

import bprop

ROOT = Path(__file__).parents[2]


def expected(proto, inputs):
    onnxruntime.set_default_logger_severity(4)
    try:
        runtime = onnxruntime.InferenceSession(proto.SerializeToString())
    except (ort.NotImplemented, ort.Fail, ort.InvalidGraph):
        runtime = ReferenceEvaluator(proto)
    return dict(zip([output.name for output in proto.graph.output], runtime.run(None, inputs), strict=True))


def assert_close(found, wanted, tolerance=2e-5):
    assert found.keys() == wanted.keys()
    for name in wanted:
        a, b = np.asarray(found[name]), np.asarray(wanted[name])
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        slack = 2e-3 if b.dtype == np.float16 else tolerance
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=slack, atol=slack, err_msg=name)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(re.findall(r"= ([A-Z]\w+)", case[0])[-2:]))
def test_an_operator_gives_what_another_runtime_does_under_every_transform(case):
    proto, inputs = build(*case)
    model, wanted = bprop.onnx.load(proto.SerializeToString()), expected(proto, inputs)
    floats = {name: x for name, x in inputs.items() if x.dtype == np.float32}

    def run(floats):
        return model({}, inputs | floats)

    assert_close(run(floats), wanted)
    assert_close(bprop.jit(run)(floats), wanted)
    smooth = [name for name, y in wanted.items() if y.dtype == np.float32 and np.isfinite(y).all()]
    if not floats or not smooth:
        return

    def loss(floats):
        outputs = run(floats)
        return sum(
            (outputs[n] * np.cos(np.arange(wanted[n].size, dtype="f").reshape(wanted[n].shape))).sum() for n in smooth
        )

    draw = np.random.default_rng(1).standard_normal
    tangent = {name: np.asarray(draw(x.shape), np.float32) for name, x in floats.items()}
    ends = [
        {name: np.asarray(x + np.float32(step) * tangent[name]) for name, x in floats.items()} for step in (1e-3, -1e-3)
    ]
    gradient = bprop.grad(loss)(floats)
    assert_close(bprop.jit(bprop.grad(loss))(floats), gradient)
    slope = sum((gradient[name].numpy() * tangent[name]).sum() for name in floats)
    assert slope == pytest.approx((loss(ends[0]) - loss(ends[1])).item() / 2e-3, rel=2e-2, abs=2e-2)
    assert slope == pytest.approx(bprop.jvp(loss, (floats,), (tangent,))[1].item(), rel=1e-3, abs=1e-4)

    both = bprop.vmap(bprop.grad(loss))({name: np.stack([end[name] for end in ends]) for name in floats})
    assert_close({name: each[1] for name, each in both.items()}, bprop.grad(loss)(ends[1]), 2e-4)
    bends = {name: (each[0] - each[1]) / 2e-3 for name, each in both.items()}
    assert_close(bprop.hvp(loss, (floats,), (tangent,))[0], bends, 5e-2)


def test_the_manual_lists_the_operators_and_each_has_a_case():
    sources = "".join(path.read_text() for path in (ROOT / "bprop-onnx/src/operators").glob("*.rs"))
    registered = set(re.findall(r'^    "([A-Z]\w+)" (?:\[.*\] )?=>', sources, re.MULTILINE))
    listed = (ROOT / "docs/onnx.md").read_text().split("| family | operators |")[1].split("\n\n")[0]
    assert registered == set(re.findall(r"\b[A-Z]\w+", listed))
    assert registered == {name for nodes, _, _ in CASES for name in re.findall(r"= ([A-Z]\w+)", nodes)}


def mutate(graph, rng):
    def number():
        return rng.choice([-3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 7, 2**40, 2**62, 2**63 - 1, -(2**63)])

    node, kind = rng.choice(graph.node), rng.randrange(6)
    if kind < 2 and graph.initializer:
        tensor = rng.choice(graph.initializer)
        array = onnx.numpy_helper.to_array(tensor).copy()
        if array.dtype == np.int64 and array.size and kind == 0:
            array.flat[rng.randrange(array.size)] = number()
        else:
            shape, at = list(array.shape), rng.randint(0, array.ndim)
            shape[at : at + rng.randrange(2)] = [rng.randrange(4)][: rng.randrange(4)]
            array = np.resize(array, shape).astype(rng.choice([array.dtype] * 8 + [bool, np.int64, np.float16]))
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    elif kind == 2 and node.attribute:
        attribute = rng.choice(node.attribute)
        at = rng.randint(0, len(attribute.ints))
        attribute.ints[at : at + 1] = [number()][: rng.randrange(5)]
        attribute.i, attribute.f = number(), rng.choice([0, -1, np.inf, np.nan])
    elif kind == 3 and onnx.defs.has(node.op_type) and (known := onnx.defs.get_schema(node.op_type).attributes):
        value = rng.choice([number(), number(), [number() for _ in range(rng.choice([1, 2, 4]))]])
        node.attribute.append(onnx.helper.make_attribute(rng.choice(sorted(known)), value))
    elif kind == 4:
        at = rng.randint(0, len(node.input))
        node.input[at : at + 1] = [rng.choice(["", *node.input])][: rng.randrange(3)]
    else:
        node.op_type = rng.choice(re.findall(r"= ([A-Z]\w+)", rng.choice(CASES)[0]))


@np.errstate(all="ignore")
def test_a_model_that_makes_no_sense_is_an_error_and_no_panic(capfd):
    # A longer hunt: ONNX_MUTANTS=100000 pytest -k no_panic
    for seed in range(int(os.environ.get("ONNX_MUTANTS", 1500))):
        rng = random.Random(seed)
        case = rng.choice(CASES)
        if "Loop" in case[0]:
            continue
        proto = build(*case, stored=True)[0]
        for _ in range(rng.randint(1, 3)):
            mutate(proto.graph, rng)
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            model = bprop.onnx.load(proto.SerializeToString())
            (bprop.jit(model) if seed % 2 else model)(model.params, {})
        assert "panicked" not in (said := capfd.readouterr().err), f"{seed}: {said}\n{onnx.printer.to_text(proto)}"
