"""Models as a whole: their parameters, functions and loops, saving them, and files that are bad."""

import os
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import bprop

X = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)
AFFINE = """m (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {0.5, -0.5}> {
    p = MatMul(x, w) q = Add(p, b) y = Tanh(q) }"""


def parsed(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]> {text}')


def loaded(text, **options):
    return bprop.onnx.load(parsed(text).SerializeToString(), **options)


def test_a_model_is_a_function_for_any_length_of_an_open_axis(engine):
    model = loaded(AFFINE)
    assert (sorted(model.params), model.inputs, model.outputs) == (["b", "w"], ["x"], ["y"])
    gradient = engine(bprop.grad(lambda params, x: model(params, {"x": x})["y"].sum()))
    for x in (X, X[:1], X[:0]):
        slope = 1 - np.tanh(x @ [[1, 2], [3, 4]] + [0.5, -0.5]) ** 2
        np.testing.assert_allclose(gradient(model.params, x)["w"], x.T @ slope, atol=1e-6)
    np.testing.assert_array_equal(model(model.params, {"x": X.tolist()})["y"], model(model.params, {"x": X})["y"])


def test_a_users_rule_reaches_into_a_model():
    model = loaded(AFFINE)
    with bprop.override("Tanh", lambda x, out, dout: (dout,)):
        gradient = bprop.grad(lambda params: model(params, {"x": X})["y"].sum())(model.params)
    assert gradient["b"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("params", "inputs", "message"),
    [
        ({}, {}, "the input `x` is missing"),
        ({}, {"x": X, "z": X}, "no input `z`"),
        ({}, {"x": X.astype(float)}, r"input `x`: it must hold f32, and is f64\[2, 2\]"),
        ({}, {"x": X[0]}, r"input `x`: it must have shape \[\?, 2\]"),
        ({"v": X}, {"x": X}, "no parameter `v`"),
        ({"b": X}, {"x": X}, r"`b` must be f32\[2\], not f32\[2, 2\]"),
    ],
)
def test_a_call_that_does_not_fit_names_the_cause(params, inputs, message):
    model = loaded(AFFINE)
    with pytest.raises((TypeError, ValueError), match=message):
        model(model.params | params, inputs)


def test_a_failure_names_its_node(engine):
    model = loaded("m (float[N] x, float[M] z) => (float[N] y) { [join] y = Add(x, z) }")
    with pytest.raises(ValueError, match=r"^the ONNX model: Add node `join`: .*\[3\][^(]*$"):
        engine(model)({}, {"x": [1, 2], "z": [1, 2, 3]})


def test_statistics_and_what_sets_a_shape_are_no_parameters():
    model = loaded(
        """m (float[1, 1, 2] x) => (float[1, 1, N] y, float[M] r, float[1] z) <float[1] s = {2}, float[1] b = {1},
            float[1] mean = {0}, float[1] var = {1}, float[3] root = {1, 1, 2}, float[1] "bn.running_var" = {4},
            float one = {1}, float pace = {2}, float[1] unused = {0}, int64[1] whole = {1}> {
        n = BatchNormalization(x, s, b, mean, var) scales = Mul(root, root) y = Resize(n, , scales)
        total = ReduceSum<keepdims = 0>(n) length = Mul(total, pace) r = Range(one, length, one)
        z = Div(s, "bn.running_var") }"""
    )
    assert sorted(model.params) == ["b", "pace", "s", "unused"]
    assert model(model.params, {"x": X[None, :1]})["y"].shape == (1, 1, 8)
    with pytest.raises(ValueError, match=r"Range node.*only at run time"):
        bprop.jit(model)(model.params, {"x": X[None, :1]})


def test_a_setting_is_never_differentiated_as_zero():
    model = loaded("m (float[2, 2] x, float[2] s) => (float[N, M] y) { y = Resize(x, , s) }")
    with pytest.raises(ValueError, match=r"`scales`.*must be a constant"):
        bprop.grad(lambda s: model({}, {"x": X, "s": s})["y"].sum())(np.float32([1, 2]))


def test_shapes_fold_away_and_choose_branches_while_tracing():
    model = loaded(
        """m (float[N, M] x) => (float[K] y) <int64[1] one = {1}> {
        rows = Shape<end = 1>(x) is_row = Equal(rows, one)
        y = If<then_branch = a () => (float[M] t) <float w = {2}> { s = Squeeze(x) t = Mul(s, w) },
            else_branch = b () => (float[N] e) <float w = {3}> { s = ReduceSum<keepdims = 0>(x, one) e = Mul(s, w) }
        >(is_row) }"""
    )
    assert sorted(w.item() for w in model.params.values()) == [2, 3]
    assert bprop.jit(model)(model.params, {"x": X[:1]})["y"].tolist() == [1, -2]
    assert bprop.jit(model)(model.params, {"x": X[:, :1]})["y"].tolist() == [1.5, 6]


def test_a_selection_by_a_mask_is_compiled(engine):
    model = loaded(
        """m (float[2, 2] x) => (float y) { zero = Constant<value_float = 0.0>() is_on = Greater(x, zero)
        n = NonZero(is_on) i = Transpose<perm = [1, 0]>(n) p = GatherND(x, i) y = ReduceSumSquare<keepdims = 0>(p) }"""
    )
    assert engine(bprop.grad(lambda x: model({}, {"x": x})["y"]))(X).tolist() == [[1, 0], [4, 0.5]]


@pytest.mark.parametrize("trips", [0, 3, 12])
def test_a_loop_may_grow_its_state_and_slice_by_its_counter(engine, trips):
    model = loaded(
        """m (int64 n, float[N] x) => (float[M] y, float[K, 1] z) <int64[1] zero = {0}, int64[1] one = {1}> {
        y, z = Loop<body = step (int64 i, bool on, float[M] s) => (bool on, float[L] t, float[1] e) {
            start = Unsqueeze(i, zero) end = Add(start, one) e = Slice(x, start, end) t = Concat<axis = 0>(s, e)
        }>(n, , x) }"""
    )
    x = np.arange(12, dtype=np.float32)
    outputs = engine(lambda x: model({}, {"n": trips, "x": x}))(x)
    assert (outputs["y"].tolist(), outputs["z"].shape) == ([*x, *x[:trips]], (trips, 1))


def test_a_loop_is_compiled_once_for_any_number_of_trips():
    model = loaded(
        """m (int64 n, float x) => (float y) <float w = {2}> {
        y = Loop<body = step (int64 i, bool on, float s) => (bool on, float t) { t = Mul(s, w) }>(n, , x) }"""
    )
    slope = bprop.grad(lambda params, n: model(params, {"n": n, "x": 1.0})["y"])
    assert bprop.jit(bprop.vmap(lambda n: slope(model.params, n)))(np.array([0, 1, 5]))["w"].tolist() == [0, 1, 80]


def test_functions_take_attributes_and_may_leave_inputs_out():
    header = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
    model = loaded(
        f"""m (float[2] x) => (float[2] y, float[2] z) {{ y = my.Twice<slope = 0.5>(x) z = my.Leaky(x) }}
        {header} Twice <slope> (x) => (y) {{ t = my.Leaky<alpha = @slope>(x) y = my.Leaky<alpha = @slope>(t) }}
        {header} Leaky <alpha: float = 0.125> (x, top) => (y) {{ t = LeakyRelu<alpha: float = @alpha>(x)
            y = Clip(t, , top) }}"""
    )
    assert [y.tolist() for y in model({}, {"x": X[0]}).values()] == [[0.5, -0.25], [0.5, -0.125]]


def test_nodes_may_be_out_of_order():
    assert loaded("m (float x) => (float y) { y = Neg(t) t = Abs(x) }")({}, {"x": -2.0})["y"].item() == -2


def test_unsupported_operators_are_listed_at_once_and_can_be_supplied(engine):
    text = """m (float[2] x, bool c) => (float[2] y) { t = my.Scale<by = 3.0>(x)
        y = If<then_branch = a () => (float[2] u) { u = Bernoulli(t) },
            else_branch = b () => (float[2] v) { v = my.Other(t) }>(c) }"""
    with pytest.raises(ValueError, match=r"not supported: Bernoulli, my\.Other, my\.Scale$"):
        loaded(text)
    model = loaded(text, operators={"my.Scale": lambda x, by: by * x, "my.Other": lambda x: x * x, "Bernoulli": abs})
    assert engine(bprop.grad(lambda x: model({}, {"x": x, "c": False})["y"].sum()))(X[0]).tolist() == [9, -18]


def test_a_row_that_attends_to_nothing_has_a_gradient(engine):
    model = loaded(
        """m (float[1, 1, 2, 2] x, float[2, 2] mask) => (float[1, 1, 2, 2] y) { zero = Constant<value_float = 0.0>()
        p = MatMul(x, x) s = Add(p, mask) w = Softmax(s) n = IsNaN(w) g = Where(n, zero, w) y = MatMul(g, x) }"""
    )
    mask = np.float32([[0, -np.inf], [-np.inf, -np.inf]])
    gradient = engine(bprop.grad(lambda x: model({}, {"x": x, "mask": mask})["y"].sum()))(X[None, None])
    np.testing.assert_allclose(gradient, [[[[1, 1], [0, 0]]]], atol=1e-6)


@pytest.mark.parametrize("external", [False, True])
def test_a_saved_model_has_the_new_weights_and_all_else(tmp_path, external):
    proto = parsed(AFFINE)
    helper.set_model_props(proto, {"größe": 'a "text"\n'})
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(X, "w"))
    proto.graph.initializer[0].doc_string = "kept"
    proto.MergeFromString(b"\xfa\x3e\x05later")
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, size_threshold=0)
    model = bprop.onnx.load(tmp_path / "m.onnx")
    params = {"w": model.params["w"].T, "b": np.float32([3, 4])}
    model.save(tmp_path / "m.onnx", params)

    for tensor in proto.graph.initializer:
        for field in ("float_data", "external_data", "data_location"):
            tensor.ClearField(field)
        tensor.raw_data = np.asarray(params[tensor.name]).tobytes()
    assert onnx.load(tmp_path / "m.onnx").SerializeToString() == proto.SerializeToString()
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X})
    np.testing.assert_allclose(model(params, {"x": X})["y"], theirs, rtol=1e-6)


def test_a_failed_save_loses_nothing(tmp_path):
    model, path = loaded(AFFINE), tmp_path / "m.onnx"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"m\.onnx: the parameter `b` is missing"):
        model.save(path, {"w": X})
    with pytest.raises(RuntimeError, match="traced"):
        bprop.jit(lambda params: model.save(path, params))(model.params)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["m.onnx"])


def with_external(path, copies=1, **entries):
    proto = parsed("m () => (float[2] w0) { }")
    for copy in range(copies):
        tensor = proto.graph.initializer.add(name=f"w{copy}", dims=[2], data_type=1, data_location=1)
        tensor.external_data.extend(onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in entries.items())
    path.write_bytes(proto.SerializeToString())
    return path


def test_external_data_stays_in_the_models_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "outside"
    (folder / "below").mkdir(parents=True)
    for path in (outside, folder / "below/data"):
        path.write_bytes(X[0].tobytes())
    (folder / "link").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    good = {"location": "below/data"}
    assert bprop.onnx.load(with_external(folder / "m.onnx", **good)).params["w0"].tolist() == [0.5, -1]
    with pytest.raises(ValueError, match="by its path"):
        bprop.onnx.load((folder / "m.onnx").read_bytes())
    for entries, message in [
        *[
            ({"location": name}, "outside the folder")
            for name in ("../outside", outside, "below/../../outside", "link")
        ],
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "absent"}, "`absent`"),
        (good | {"offset": 2**64 - 1}, "it has 8 bytes"),
        (good | {"offset": -1}, "no number of bytes"),
        (good | {"length": 4}, "has 4 bytes"),
        (good | {"copies": 99}, "4 times over"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=rf"m\.onnx: tensor `w\d`.*{message}"):
            bprop.onnx.load(with_external(folder / "m.onnx", **entries))


def test_the_links_of_a_hubs_cache_are_followed(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    (tmp_path / "blobs/2").write_bytes(X[0].tobytes())
    (tmp_path / "snapshot/data").symlink_to("../blobs/2")
    (tmp_path / "snapshot/m.onnx").symlink_to(with_external(tmp_path / "blobs/1", location="data"))
    assert list(bprop.onnx.load(tmp_path / "snapshot/m.onnx").params) == ["w0"]


def test_a_truncated_or_damaged_file_is_an_error(capfd):
    proto = parsed(AFFINE)
    del proto.opset_import[1]
    whole, rng = proto.SerializeToString(), random.Random(0)
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="not a whole ONNX model"):
            bprop.onnx.load(whole[:length])
    refused = 0
    for _ in range(2000):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        try:
            model = bprop.onnx.load(damaged)
            model(model.params, {"x": X})
        except (ValueError, TypeError):
            refused += 1
    assert refused > 1000
    assert "panicked" not in capfd.readouterr().err


def calling(name, callee):
    return f'<domain: "my", opset_import: ["" : 18]> {name} (x) => (y) {{ t = {callee}(x) y = {callee}(t) }}'


def nested(depth):
    proto = parsed("m (bool c) => (float y) { }")
    graph = proto.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=5).g
    return proto.SerializeToString()


def test_a_cyclic_or_oversized_model_is_refused_under_a_cap_on_memory(tmp_path, run):
    calls = "m (float x) => (float y) { y = my.F0(x) }"
    huge = parsed("m () => (float[N] w) { }")
    huge.graph.initializer.add(name="w", dims=[2**31], data_type=1)
    files = {
        "has a cycle": parsed("m (float x) => (float y) { y = Add(x, t) t = Neg(y) }"),
        "nothing defines `t`": parsed("m (float x) => (float y) { y = Neg(t) }"),
        "`y` is defined twice": parsed("m (float x) => (float y) { y = Neg(x) y = Abs(x) }"),
        "`F0` calls itself": parsed(calls + calling("F0", "my.F1") + calling("F1", "my.F0")),
        "with its functions inlined": parsed(
            calls + "".join(calling(f"F{level}", f"my.F{level + 1}") for level in range(22)) + calling("F22", "Neg")
        ),
        "nest more than 24 deep": nested(30),
        "more than 2097152 nodes": b"\x3a\x80\x80\x80\x04" + b"\x0a\x00" * 2**22,
        "but has 0 bytes": huge,
        "the latest known is": parsed(AFFINE, 999),
        "allows 2 GiB": b"",
    }
    for number, model in enumerate(files.values()):
        (tmp_path / str(number)).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    os.truncate(tmp_path / str(len(files) - 1), 2**31)
    program = f"""
        import resource, bprop.onnx
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        for number in range({len(files)}):
            try:
                bprop.onnx.load(f"{tmp_path}/{{number}}")
            except ValueError as error:
                print(error)
    """
    done = run("python", "-c", program)
    assert done.returncode == 0, done.stderr
    for message, line in zip(files, done.stdout.splitlines(), strict=True):
        assert line.startswith(str(tmp_path))
        assert message in line


@pytest.mark.filterwarnings("ignore")
def test_a_model_from_pytorch_has_its_gradients(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    nn = torch.nn

    class Listener(nn.Module):
        def __init__(self):
            super().__init__()
            self.front = nn.Sequential(nn.Conv1d(3, 8, 3, padding=1), nn.BatchNorm1d(8), nn.GELU(), nn.MaxPool1d(2))
            self.lstm, self.mixer = nn.LSTM(8, 4, batch_first=True, bidirectional=True), nn.Linear(8, 24)

        def forward(self, x):
            heads = self.mixer(self.lstm(self.front(x).mT)[0]).unflatten(2, (6, 4)).transpose(1, 2)
            return nn.functional.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True)

    torch.manual_seed(0)
    module, x = Listener().eval(), torch.randn(2, 3, 10)
    torch.onnx.export(module, (x,), tmp_path / "m.onnx", optimize=False, verbose=False)
    module(x).square().sum().backward()
    model = bprop.onnx.load(tmp_path / "m.onnx")
    found = bprop.jit(bprop.grad(lambda p: (model(p, {"x": x.numpy()})[model.outputs[0]] ** 2).sum()))(model.params)
    assert found.keys() == dict(module.named_parameters()).keys()
    for name, weight in module.named_parameters():
        np.testing.assert_allclose(found[name], weight.grad, rtol=1e-3, atol=1e-5, err_msg=name)
