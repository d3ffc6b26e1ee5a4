"""Times forward and backward of single primitives, at about a million f32 elements, beside PyTorch.

primitives.py BPROP [NAME...] prints bprop's eager time over PyTorch's, the worst last.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.numpy import save_file

N = 1024
DTYPES = {"float32": "f32", "int64": "i64", "bool": "bool"}
rng = np.random.default_rng(0)


@dataclass
class Call:
    """`peer` computes the output at position `used`, of `outputs`."""

    name: str
    peer: Callable[..., Any]
    inputs: list[np.ndarray]
    attrs: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    used: int = 0
    is_tuple: bool = False


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def calls() -> list[Call]:
    x, y, row, image = normal(N, N), normal(N, N), normal(N), normal(16, 64, 32, 32)
    unit, positive, mask = rng.uniform(0.05, 0.95, (N, N)).astype(np.float32), np.abs(x) + 0.1, x > 0
    rows, anywhere, channel = rng.integers(0, N, N), rng.integers(0, N, (N, N)), normal(64)
    stack, small = normal(16, 256, 256), normal(16, 256, 256) / 32
    definite = stack @ stack.transpose(0, 2, 1) / 256 + np.eye(256, dtype=np.float32)
    window, special, linalg = {"kernel_size": [2, 2], "strides": [2, 2]}, torch.special, torch.linalg
    plain: dict[str, Callable[..., Any]] = {
        "Exp": torch.exp, "Sin": torch.sin, "Tanh": torch.tanh, "Atan": torch.atan, "Erf": torch.erf,
        "Abs": torch.abs, "Sinh": torch.sinh, "Asinh": torch.asinh, "BesselI0": special.i0, "ReLU": F.relu,
        "Sigmoid": torch.sigmoid, "SiLU": F.silu, "Softplus": F.softplus, "Mish": F.mish, "Elu": F.elu,
        "HSwish": F.hardswish, "GLU": F.glu, "Tril": torch.tril, "ReduceSum": torch.sum,
        "GeLU": lambda x: F.gelu(x, approximate="tanh"), "Softmax": lambda x: F.softmax(x, -1),
        "LogSoftmax": lambda x: F.log_softmax(x, -1),
    }  # fmt: skip
    of_unit: dict[str, Callable[..., Any]] = {
        "Log": torch.log, "Sqrt": torch.sqrt, "Asin": torch.asin, "Erfinv": torch.erfinv, "Lgamma": torch.lgamma,
        "Digamma": torch.digamma,
    }  # fmt: skip
    binary: dict[str, Callable[..., Any]] = {
        "Add": torch.add, "Mul": torch.mul, "Div": torch.div, "Pow": torch.pow, "Maximum": torch.maximum,
        "Atan2": torch.atan2, "Hypot": torch.hypot, "LogAddExp": torch.logaddexp, "FloorMod": torch.remainder,
        "MatMul": torch.matmul, "MSELossExt": F.mse_loss, "L1LossExt": F.l1_loss,
        "SmoothL1Loss": lambda x, y: F.smooth_l1_loss(x, y, reduction="none"),
    }  # fmt: skip
    return [
        *(Call(name, peer, [x]) for name, peer in plain.items()),
        *(Call(name, peer, [unit]) for name, peer in of_unit.items()),
        *(Call(name, peer, [positive, y]) for name, peer in binary.items()),
        Call("Select", torch.where, [mask, x, y]),
        Call("ReduceMean", lambda x: x.mean(0), [x], {"axis": 0}),
        Call("ReduceMax", lambda x: x.amax(1), [x], {"axis": 1}),
        Call("ReduceProd", lambda x: x.prod(1), [1 + x / 100], {"axis": 1}),
        Call("ReduceStd", lambda x: x.std(1), [x], {"axis": 1}, outputs=2),
        Call("LogSumExp", lambda x: x.logsumexp(1), [x], {"dim": 1}),
        Call("ArgMaxWithValue", lambda x: x.max(1)[0], [x], {"axis": 1}, outputs=2, used=1),
        Call("CumSum", lambda x: x.cumsum(1), [x], {"axis": 1}),
        Call("CumProd", lambda x: x.cumprod(1), [1 + x / 100], {"axis": 1}),
        Call("CumulativeLogsumexp", lambda x: x.logcumsumexp(1), [x], {"axis": 1}),
        Call("Cummax", lambda x: x.cummax(1)[0], [x], {"axis": 1}, outputs=2),
        Call("Sort", lambda x: x.sort(stable=True)[0], [x], outputs=2),
        Call("TopK", lambda x: x.topk(16)[0], [x], {"k": 16}, outputs=2),
        Call("Concat", lambda *xs: torch.cat(xs, 1), [x, y], {"axis": 1}, is_tuple=True),
        Call("Stack", lambda *xs: torch.stack(xs), [x, y], is_tuple=True),
        Call("Tile", lambda x: x.repeat(2, 1), [x], {"dims": [2, 1]}),
        Call("Slice", lambda x: x[8:-8, 8:-8], [x], {"begin": [8, 8], "size": [N - 16, N - 16]}),
        Call("StridedSlice", lambda x: x[::2, ::3], [x], {"begin": [0, 0], "end": [N, N], "strides": [2, 3]}),
        Call("Roll", lambda x: x.roll(5, 1), [x], {"shifts": [5], "dims": [1]}),
        Call("Pad", lambda x: F.pad(x, (2, 2, 2, 2)), [x], {"paddings": [[2, 2], [2, 2]]}),
        Call("MirrorPad", lambda x: F.pad(x, (2,) * 4, "reflect"), [image], {"paddings": [[0, 0]] * 2 + [[2, 2]] * 2}),
        Call("RepeatInterleaveInt", lambda x: x.repeat_interleave(2, 0), [x], {"repeats": 2, "dim": 0}),
        Call("Gather", lambda x, i: F.embedding(i, x), [x, rows], {"axis": 0}),
        Call("GatherD", lambda x, i: x.gather(1, i), [x, anywhere], {"dim": 1}),
        Call("ScatterAddWithAxis", lambda x, i, y: x.scatter_add(1, i, y), [x, anywhere, y], {"axis": 1}),
        Call("TensorScatterAdd", lambda x, i, y: x.index_add(0, i[:, 0], y), [x, rows[:, None].copy(), y]),
        Call("MaskedSelect", torch.masked_select, [x, mask]),
        Call("UnsortedSegmentSum", lambda x, i: torch.zeros(N, N).index_add(0, i, x), [x, rows], {"num_segments": N}),
        Call(
            "SparseSegmentSum",
            lambda x, i, s: torch.zeros(int(s[-1]) + 1, N).index_add(0, s, x.index_select(0, i)),
            [x, rows, np.arange(N) // 4],
        ),
        Call("Dense", F.linear, [x, y, row]),
        Call("BatchMatMul", torch.bmm, [stack, small]),
        Call("Cholesky", linalg.cholesky, [definite]),
        Call("MatrixSolve", linalg.solve, [definite, stack]),
        Call("MatrixInverse", linalg.inv, [definite]),
        Call("Qr", lambda x: linalg.qr(x)[1], [definite], outputs=2, used=1),
        Call("Eigh", lambda x: linalg.eigh(x)[0], [definite], outputs=2),
        Call("Svd", lambda x: linalg.svd(x, full_matrices=False)[1], [definite], outputs=3),
        Call("Cdist", torch.cdist, [normal(N, 32), normal(N, 32)]),
        Call("BiasAdd", lambda x, b: x + b[:, None, None], [image, channel]),
        Call("Conv2D", lambda x, w: F.conv2d(x, w, padding=1), [image, normal(64, 64, 3, 3)], {"pad_mode": "same"}),
        Call("Conv3D", F.conv3d, [normal(4, 16, 16, 32, 32), normal(16, 16, 3, 3, 3)]),
        Call("MaxPool", lambda x: F.max_pool2d(x, 3, 2), [image], window | {"kernel_size": [3, 3]}),
        Call("AvgPool", lambda x: F.avg_pool2d(x, 2), [image], window),
        Call("AdaptiveAvgPool2D", lambda x: F.adaptive_avg_pool2d(x, 7), [image], {"output_size": [7, 7]}),
        Call("ResizeNearestNeighbor", lambda x: F.interpolate(x, (48, 48)), [image], {"size": [48, 48]}),
        Call(
            "ResizeBilinearV2",
            lambda x: F.interpolate(x, (48, 48), mode="bilinear"),
            [image],
            {"size": [48, 48], "half_pixel_centers": True},
        ),
        Call("GridSampler2D", lambda *a: F.grid_sample(*a, align_corners=False), [image, normal(16, 32, 32, 2) / 2]),
        Call("LayerNorm", lambda x, g, b: F.layer_norm(x, (N,), g, b), [x, row, row], outputs=3),
        Call("RmsNorm", lambda x, g: F.rms_norm(x, (N,), g), [x, row], outputs=2),
        Call("GroupNorm", lambda x, *p: F.group_norm(x, 8, *p), [image, channel, channel], {"num_groups": 8}, 3),
        Call(
            "BatchNorm",
            lambda x, g, b, *_: F.batch_norm(x, None, None, g, b, training=True),
            [image, channel, channel, channel, np.abs(channel)],
            {"is_training": True},
            outputs=3,
        ),
        Call("SparseSoftmaxCrossEntropyWithLogits", F.cross_entropy, [x, rows]),
        Call("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, [x, unit]),
        Call("BinaryCrossEntropy", F.binary_cross_entropy, [unit, unit.T.copy()]),
    ]


def time_peer(call: Call) -> tuple[float, np.ndarray]:
    """The median milliseconds, and the dout that both sides use."""
    inputs = [torch.tensor(array, requires_grad=array.dtype == np.float32) for array in call.inputs]
    floats = [tensor for tensor in inputs if tensor.requires_grad]
    dout = torch.randint(1, 9, call.peer(*inputs).shape).float()
    times: list[float] = []
    while len(times) < 7 or sum(times) < 300:
        start = time.perf_counter()
        torch.autograd.grad(call.peer(*inputs), floats, dout, allow_unused=True)
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times), dout.numpy()


def time_bprop(bprop: str, call: Call, dout: np.ndarray, folder: Path) -> float:
    arrays = {f"x{index}": array for index, array in enumerate(call.inputs)}
    outs, args = [f"y{index}" for index in range(call.outputs)], list(arrays)
    case = {
        "inputs": {name: {"dtype": DTYPES[a.dtype.name], "shape": a.shape} for name, a in arrays.items()},
        "nodes": [{"op": call.name, "args": [args] if call.is_tuple else args, "attrs": call.attrs, "outs": outs}],
        "outputs": [outs[call.used]],
        "wrt": [name for name, array in arrays.items() if array.dtype == np.float32],
        "douts": [{"dtype": "f32", "shape": dout.shape, "data": dout.astype(int).ravel().tolist()}],
    }
    program, tensors = folder / "case.json", folder / "inputs.safetensors"
    program.write_text(json.dumps(case))
    save_file(arrays, tensors)
    job = [bprop, "bench", str(program), "--inputs", str(tensors), "--mode", "eager", "--json"]
    return float(json.loads(subprocess.check_output(job))["median_ms"])


def main(bprop: str, *names: str) -> None:
    rows = []
    for call in [call for call in calls() if not names or call.name in names]:
        peer, dout = time_peer(call)
        with tempfile.TemporaryDirectory() as folder:
            own = time_bprop(bprop, call, dout, Path(folder))
        rows.append((own / peer, call.name, own, peer))
        print(f"{call.name}: {own / peer:.2f}", file=sys.stderr)
    print("| primitive | bprop, ms | PyTorch, ms | ratio |\n| --- | --- | --- | --- |")
    for ratio, name, own, peer in sorted(rows):
        print(f"| `{name}` | {own:.3g} | {peer:.3g} | {ratio:.2f} |")
    print(f"{len(rows)} primitives, geometric mean {statistics.geometric_mean(row[0] for row in rows):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
