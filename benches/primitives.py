"""Times forward and backward of single primitives, at about a million f32 elements, beside PyTorch.

primitives.py BPROP [NAME...] prints bprop's eager time over PyTorch's, the worst last. A name is that of a primitive,
or of one of the `GROUPS`. The two take turns, and a time is the lowest of five rounds' medians. One round is enough
where it finds a ratio under `CLEAR`.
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
ROUNDS, CLEAR = 5, 0.8
DTYPES = {"float32": "f32", "int64": "i64", "bool": "bool"}
rng = np.random.default_rng(0)


@dataclass
class Call:
    """`peer` computes the output at position `used`, of `outputs`.

    The inputs in `grouped` are one tuple. Where PyTorch lacks a gradient, `wrt` lists the inputs that get one.
    """

    name: str
    peer: Callable[..., Any]
    inputs: list[np.ndarray]
    attrs: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    used: int = 0
    grouped: slice | None = None
    wrt: list[int] | None = None

    def varied(self) -> list[int]:
        floats = [index for index, array in enumerate(self.inputs) if array.dtype == np.float32]
        return floats if self.wrt is None else self.wrt


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def basic_calls() -> list[Call]:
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
        Call("Concat", lambda *xs: torch.cat(xs, 1), [x, y], {"axis": 1}, grouped=slice(2)),
        Call("Stack", lambda *xs: torch.stack(xs), [x, y], grouped=slice(2)),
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


def special_calls() -> list[Call]:
    x, y, unit = normal(N, N), normal(N, N), rng.uniform(0.05, 0.95, (N, N)).astype(np.float32)
    positive, bits, special = np.abs(x) + 0.1, rng.integers(0, N, (2, N, N)), torch.special
    plain: dict[str, Callable[..., Any]] = {
        "Erfcx": special.erfcx, "Ndtr": special.ndtr, "LogNdtr": special.log_ndtr, "Exp2": torch.exp2,
        "Frac": torch.frac,
    }  # fmt: skip
    of_unit: dict[str, Callable[..., Any]] = {"Ndtri": special.ndtri, "Log2": torch.log2, "Log10": torch.log10}
    bessel: dict[str, Callable[..., Any]] = {
        "J0": special.bessel_j0, "J1": special.bessel_j1, "Y0": special.bessel_y0, "Y1": special.bessel_y1,
        "K0": special.modified_bessel_k0, "K0e": special.scaled_modified_bessel_k0,
        "K1": special.modified_bessel_k1, "K1e": special.scaled_modified_bessel_k1,
    }  # fmt: skip
    bitwise: dict[str, Callable[..., Any]] = {
        "And": torch.bitwise_and, "Or": torch.bitwise_or, "Xor": torch.bitwise_xor,
    }  # fmt: skip
    return [
        *(Call(name, peer, [x]) for name, peer in plain.items()),
        *(Call(name, peer, [unit]) for name, peer in of_unit.items()),
        *(Call(f"Bessel{name}", peer, [4 * positive], wrt=[]) for name, peer in bessel.items()),
        *(Call(f"Bitwise{name}", peer, list(bits)) for name, peer in bitwise.items()),
        Call("BitwiseNot", torch.bitwise_not, [bits[0]]),
        Call("Mvlgamma", lambda x: torch.mvlgamma(x, 3), [positive + 1], {"p": 3}),
        Call("Igamma", torch.igamma, [4 * unit, positive], wrt=[1]),
        Call("Igammac", torch.igammac, [4 * unit, positive], wrt=[1]),
        Call("Zeta", special.zeta, [positive + 1, unit], wrt=[1]),
        Call("Fmax", torch.fmax, [x, y]),
        Call("Fmin", torch.fmin, [x, y]),
        Call("NextAfter", torch.nextafter, [x, y], wrt=[]),
    ]


def selection_calls() -> list[Call]:
    x, y, row, square = normal(N, N), normal(N, N), normal(N), normal(16, 256, 256)
    rows, anywhere, quartiles = rng.integers(0, N, N), rng.integers(0, N, (N, N)), np.linspace(0.25, 0.75, 3, dtype="f")
    return [
        Call("Index", lambda x, i, j: x[i, j], [x, anywhere, anywhere.T.copy()], grouped=slice(1, 3)),
        Call(
            "IndexPut",
            lambda x, i, y: x.index_put((i,), y, True),
            [x, rows, y],
            {"accumulate": True},
            grouped=slice(1, 2),
        ),
        Call("IndexAdd", lambda x, i, y: x.index_add(0, i, y), [x, rows, y], {"axis": 0}),
        Call("Take", torch.take, [x, rng.integers(0, N * N, (N, N))]),
        Call(
            "ScatterReduce",
            lambda x, i, y: x.scatter_reduce(1, i, y, "amax"),
            [x, anywhere, y],
            {"dim": 1, "reduce": "amax"},
        ),
        Call("SegmentSum", lambda x, i: torch.segment_reduce(x, "sum", lengths=i.bincount()), [x, np.arange(N) // 4]),
        Call("SegmentMax", lambda x, i: torch.segment_reduce(x, "max", lengths=i.bincount()), [x, np.arange(N) // 4]),
        Call("SearchSorted", torch.searchsorted, [np.sort(row), x], wrt=[]),
        Call("NonZero", torch.nonzero, [x > 0]),
        Call("Unique", lambda x: torch.unique(x, True, True, True)[0], [x], outputs=3, wrt=[]),
        Call("Bincount", torch.bincount, [anywhere.ravel()]),
        Call("Kthvalue", lambda x: x.kthvalue(100)[0], [x], {"k": 100}, outputs=2),
        Call("Median", lambda x: x.median(1)[0], [x], {"axis": 1}, outputs=2),
        Call("Quantile", lambda x, q: x.quantile(q, 1), [x, quartiles], {"dim": 1}),
        Call("Var", lambda x: x.var(1), [x], {"dim": 1}),
        Call("Nansum", lambda x: x.nansum(1), [x], {"dim": 1}),
        Call("MatrixDiag", torch.diag_embed, [normal(16, 256)]),
        Call("MatrixSetDiag", lambda x, d: x.diagonal_scatter(d, 0, -2, -1), [square, normal(16, 256)]),
    ]


def solver_calls() -> list[Call]:
    stack, tall, linalg = normal(16, 256, 256), normal(16, 256, 128), torch.linalg
    factor, equation = np.tril(stack) / 32 + np.eye(256, dtype=np.float32), "bij,bjk,kl->bil"
    return [
        Call(
            "Einsum",
            lambda *xs: torch.einsum(equation, *xs),
            [stack, tall, normal(128, 128)],
            {"equation": equation},
            grouped=slice(3),
        ),
        Call("Kron", torch.kron, [normal(32, 32), normal(32, 32)]),
        Call("Lu", lambda x: linalg.lu_factor(x)[0], [stack], outputs=2),
        Call("Eig", linalg.eigvals, [stack[:4]], wrt=[]),
        Call("Pinv", linalg.pinv, [tall]),
        Call("Lstsq", lambda a, b: linalg.lstsq(a, b)[0], [tall, normal(16, 256, 8)]),
        Call("MatrixPower", lambda x: linalg.matrix_power(x, 5), [stack / 16], {"n": 5}),
        Call("CholeskyInverse", torch.cholesky_inverse, [factor]),
        Call("Pdist", torch.pdist, [normal(N, 32)]),
    ]


def recurrent(layer: Callable[..., Any], states: int) -> Callable[..., Any]:
    """PyTorch's fused layer, from zero states."""

    def run(x: Any, *weights: Any) -> Any:
        zeros = torch.zeros(1, x.shape[1], weights[1].shape[1])
        return layer(x, [zeros] * states if states > 1 else zeros, weights, True, 1, 0.0, True, False, False)[0]

    return run


def layer_calls() -> list[Call]:
    x, image, channel, rows = normal(N, N), normal(16, 64, 32, 32), normal(64), rng.integers(0, N, N)
    heads, volume, steps = [normal(4, 8, 512, 64) for _ in "qkv"], normal(4, 16, 16, 32, 32), normal(128, 32, 256)
    labels = np.where(np.arange(N) < 4, rng.integers(0, N, (N, N)), -1)
    spelled = [rng.integers(1, 128, (32, 48)), np.full(32, 256), np.full(32, 48)]
    winners = F.max_pool2d(torch.tensor(normal(16, 64, 64, 64)), 2, return_indices=True)[1].numpy()
    lstm, gru = ([normal(rows, 256) / 16, normal(rows, 256) / 16, normal(rows), normal(rows)] for rows in (1024, 768))
    return [
        Call("FlashAttentionScore", F.scaled_dot_product_attention, heads),
        Call(
            "FlashAttentionScore",
            lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
            heads,
            {"causal": True},
        ),
        Call("LSTM", recurrent(torch.lstm, 2), [steps, *lstm], outputs=3),
        Call("GRU", recurrent(torch.gru, 1), [steps, *gru], outputs=2),
        Call("CTCLossV2", lambda *a: F.ctc_loss(*a, reduction="none"), [normal(256, 32, 128) - 5, *spelled]),
        Call("CrossEntropyLoss", F.cross_entropy, [x, rows]),
        Call("MultiMarginLoss", F.multi_margin_loss, [x, rows]),
        Call("MultilabelMarginLoss", F.multilabel_margin_loss, [x, labels]),
        Call("Threshold", lambda x: F.threshold(x, 0.5, 2.0), [x], {"threshold": 0.5, "value": 2.0}),
        Call("Renorm", lambda x: x.renorm(2, 0, 32), [x], {"p": 2, "dim": 0, "maxnorm": 32}),
        Call(
            "InstanceNorm", lambda x, g, b: F.instance_norm(x, weight=g, bias=b), [image, channel, channel], outputs=3
        ),
        Call("Convolution", lambda *a: F.conv2d(*a, padding=1), [image, normal(64, 64, 3, 3), channel], {"padding": 1}),
        Call(
            "Convolution",
            lambda *a: F.conv_transpose1d(*a, stride=2),
            [normal(16, 64, N), normal(64, 64, 4), channel],
            {"transposed": True, "stride": 2},
        ),
        Call(
            "Resize", lambda x: F.interpolate(x, (48, 48), mode="bicubic"), [image], {"size": [48, 48], "mode": "cubic"}
        ),
        Call(
            "GridSampler3D", lambda *a: F.grid_sample(*a, align_corners=False), [volume, normal(4, 16, 32, 32, 3) / 2]
        ),
        Call("MaxPoolWithIndices", lambda x: F.max_pool2d(x, 3, 2), [image], {"kernel_size": 3, "strides": 2}, 2),
        Call("MaxUnpool2D", lambda x, i: F.max_unpool2d(x, i, 2), [image, winners], {"output_shape": [64, 64]}),
        Call("AdaptiveAvgPool3D", lambda x: F.adaptive_avg_pool3d(x, 7), [volume], {"output_size": 7}),
        Call("AdaptiveMaxPool3D", lambda x: F.adaptive_max_pool3d(x, 7), [volume], {"output_size": 7}, outputs=2),
    ]


GROUPS = {
    "basic": basic_calls, "special": special_calls, "select": selection_calls, "solvers": solver_calls,
    "layers": layer_calls,
}  # fmt: skip


def peer_step(call: Call) -> tuple[Callable[[], object], np.ndarray]:
    """PyTorch's step, and the dout that both sides use."""
    inputs = [torch.tensor(array, requires_grad=index in call.varied()) for index, array in enumerate(call.inputs)]
    floats = [tensor for tensor in inputs if tensor.requires_grad]
    dout = torch.randint(1, 9, call.peer(*inputs).shape).float()

    def step() -> object:
        result = call.peer(*inputs)
        return torch.autograd.grad(result, floats, dout, allow_unused=True) if floats else result

    return step, dout.numpy()


def median_ms(step: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 7 or sum(times) < 300:
        start = time.perf_counter()
        step()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def bprop_job(bprop: str, call: Call, dout: np.ndarray, folder: Path) -> list[str]:
    arrays = {f"x{index}": array for index, array in enumerate(call.inputs)}
    outs = [f"y{index}" for index in range(call.outputs)]
    args: list[Any] = list(arrays)
    if call.grouped:
        args[call.grouped] = [args[call.grouped]]
    case = {
        "inputs": {name: {"dtype": DTYPES[a.dtype.name], "shape": a.shape} for name, a in arrays.items()},
        "nodes": [{"op": call.name, "args": args, "attrs": call.attrs, "outs": outs}],
        "outputs": [outs[call.used]],
        "wrt": [f"x{index}" for index in call.varied()],
        "douts": [
            {"dtype": "f32", "shape": dout.shape, "data": dout.astype(int).ravel().tolist()} if call.varied() else None
        ],
    }
    program, tensors = folder / "case.json", folder / "inputs.safetensors"
    program.write_text(json.dumps(case))
    save_file(arrays, tensors)
    return [bprop, "bench", str(program), "--inputs", str(tensors), "--mode", "eager", "--json"]


def time_both(bprop: str, call: Call) -> tuple[float, float]:
    step, dout = peer_step(call)
    with tempfile.TemporaryDirectory() as folder:
        job, own, peer = bprop_job(bprop, call, dout, Path(folder)), float("inf"), float("inf")
        for turn in range(ROUNDS):
            peer = min(peer, median_ms(step))
            own = min(own, json.loads(subprocess.check_output(job))["median_ms"])
            if turn == 0 and own < CLEAR * peer:
                break
    return own, peer


def main(bprop: str, *names: str) -> None:
    rows = []
    for call in [
        call for group, calls in GROUPS.items() for call in calls() if not names or {group, call.name} & {*names}
    ]:
        own, peer = time_both(bprop, call)
        rows.append((own / peer, call.name, own, peer))
        print(f"{call.name}: {own / peer:.2f}", file=sys.stderr)
    print("| primitive | bprop, ms | PyTorch, ms | ratio |\n| --- | --- | --- | --- |")
    for ratio, name, own, peer in sorted(rows):
        print(f"| `{name}` | {own:.3g} | {peer:.3g} | {ratio:.2f} |")
    print(f"{len(rows)} primitives, geometric mean {statistics.geometric_mean(row[0] for row in rows):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
