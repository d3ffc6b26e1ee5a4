"""A call or a few of each operator, in ONNX's own text syntax. Run as a program, it writes them as the fuzzer's seeds.

A case is its nodes, of which the last gives the outputs, and its inputs. A shape stands for random floats.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

OPSET = 24


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def case(nodes, opset=OPSET, **inputs):
    return nodes, opset, inputs


def each(names, call, opset=OPSET, **inputs):
    return [case(call.replace("Op", name, 1), opset, **inputs) for name in names.split()]


FLAGS = np.array([[True, False, True], [False, False, True]])
SMALL, LARGE = floats([0.2, 0.7, 0.4], [0.9, 0.1, 0.5]), floats([1.2, 2.7, 1.4], [3.9, 1.1, 2.5])
WHOLE = ints([7, -7, 3], [0, 12, -5])
IMAGE, LENGTHS = (2, 4, 5, 6), np.array([2, 4, 1], np.int32)
GRID = np.linspace(-1.31, 1.43, 24, dtype=np.float32)[::-1].reshape(2, 2, 3, 2)


def cell(gates, sides=1):
    weights = {"w": (sides, 2 * gates, 5), "r": (sides, 2 * gates, 2), "b": (sides, 4 * gates)}
    return {"x": (4, 3, 5), "h": (sides, 3, 2), **weights}


HEADS = {"q": (2, 4, 3, 6), "k": (2, 2, 5, 6), "v": (2, 2, 5, 4)}
SCORES = {"q": (2, 2, 3, 4), "k": (2, 2, 4, 5), "v": (2, 2, 5, 3)}
BODY = """body = step (int64 i, bool on, float[3] s) => (bool next, float[3] t, float[3] u) {
    next = Identity(on) f = Cast<to = 1>(i) p = Mul(s, w) q = Add(p, f) t = Sin(q) u = Cos(s) }"""

CASES = [
    *each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Round Sign Sin Sinh Tan Tanh", "y = Op(x)", x=(2, 3)),
    *each("Relu LeakyRelu ThresholdedRelu Elu Celu Selu Sigmoid HardSigmoid HardSwish", "y = Op(x)", x=(2, 3)),
    *each("Softplus Softsign Mish Gelu Swish Shrink Identity Dropout Shape Size EyeLike", "y = Op(x)", x=(2, 3)),
    *each("Acos Asin Atanh Log Reciprocal Sqrt", "y = Op(x)", x=SMALL),
    *each("Expm1 Log1p LogCumSumExp", "y = Op(x)", 29, x=SMALL),
    *each("SwiGLU GeGLU", "y = Op(a, b)", 29, a=(2, 3), b=(2, 3)),
    *each("IsNaN IsInf", "y = Op(x)", x=floats(1, np.nan, np.inf, -np.inf)),
    *each("Add Sub Mul Div Max Min Sum Mean PRelu Pow", "y = Op(a, b)", a=LARGE, b=floats(-1.5, 2, 3)),
    *each("Equal Greater GreaterOrEqual Less LessOrEqual", "y = Op(a, b)", a=WHOLE, b=ints(7, 2, -5)),
    *each("Div Mod BitwiseAnd BitwiseOr BitwiseXor", "y = Op(a, b)", a=WHOLE, b=ints(2, 2, -2)),
    *each("And Or Xor Equal", "y = Op(a, b)", a=FLAGS, b=FLAGS[0]),
    case("y = Acosh(x)", x=LARGE),
    case("y = Not(x)", x=FLAGS),
    case("y = BitwiseNot(x)", x=WHOLE),
    case('y = BitShift<direction = "LEFT">(x, n)', x=np.uint8([3, 200]), n=np.uint8([2, 1])),
    case("y = Add(x, x)", x=np.int8([3, 100])),
    case("y = Pow(x, n)", x=(2, 3), n=np.int64(3)),
    case("y = Mod<fmod = 1>(a, b)", a=LARGE, b=floats(-0.83)),
    case('y = Gelu<approximate = "tanh">(x)', x=(2, 3)),
    case("y = Clip(x, , b)", x=(2, 3), b=np.float32(0.3)),
    case("y = Clip<min = -0.2, max = 0.4>(x)", 10, x=(2, 3)),
    case("y = Where(c, a, b)", c=FLAGS, a=(3,), b=(2, 1)),
    case("h = Cast<to = 10>(n) s = Softmax(h) y = CastLike(s, h)", n=WHOLE),
    *each("Softmax LogSoftmax Hardmax", "y = Op(x)", 11, x=(2, 3, 2)),
    *each("Softmax LogSoftmax Hardmax ArgMax ArgMin LpNormalization Flatten", "y = Op<axis = 1>(x)", x=(2, 3, 2)),
    *each("ReduceSum ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum", "y = Op(x, a)", x=LARGE, a=ints(-1)),
    *each("ReduceLogSumExp ReduceMean ReduceProd ReduceMax ReduceMin", "y = Op<keepdims = 0>(x)", x=(2, 3)),
    case("y = ReduceMean<axes = [0, 2]>(x)", 11, x=(2, 3, 2)),
    case("y = ReduceMax(x, a)", x=(2, 0), a=ints(1)),
    case("y = ReduceSum<noop_with_empty_axes = 1>(x)", x=(2, 3)),
    case("y = ArgMax<select_last_index = 1>(x)", x=np.int32([1, 3, 3, 0])),
    case("y, i = TopK<axis = 0, largest = 0>(x, k)", x=(4, 3), k=ints(2)),
    *each("CumSum CumProd", "y = Op<reverse = 1, exclusive = 1>(x, a)", 26, x=(2, 3), a=np.int64(1)),
    case("y = Reshape(x, s)", x=(2, 3, 4), s=ints(0, -1, 2)),
    case("u = Unsqueeze(x, a) t = Transpose(u) y = Squeeze(t)", x=(2, 3), a=ints(-1, 1)),
    *each("Expand Tile", "y = Op(x, s)", x=(2, 1), s=ints(1, 3)),
    case("c = Concat<axis = 1>(a, b) y, z, w = Split<axis = -1, num_outputs = 3>(c)", a=(2, 3), b=(2, 2)),
    case("y = Slice(x, s, e, a, t)", x=(4, 5), s=ints(-1, 1), e=ints(-(2**63), 99), a=ints(1, 0), t=ints(-2, 1)),
    case("y = Pad(x, p, v)", x=(2, 3), p=ints(1, -1, 0, 2), v=np.float32(1.5)),
    *[case(f'y = Pad<mode = "{m}">(x, p)', x=(3, 4), p=ints(1, 2, 2, 0)) for m in ("edge", "wrap", "reflect")],
    case("y = CenterCropPad(x, s)", x=(5, 2), s=ints(2, 5)),
    case('d = SpaceToDepth<blocksize = 2>(x) y = DepthToSpace<blocksize = 2, mode = "CRD">(d)', x=(1, 2, 4, 2)),
    case("y = Trilu<upper = 0>(x, k)", x=(2, 3, 3), k=np.int64(-1)),
    case("s = Constant<value_ints = [2, 3]>() y = ConstantOfShape<value = int32[1] {7}>(s)"),
    case("y = Range(a, b, c)", a=np.int64(9), b=np.int64(2), c=np.int64(-3)),
    case("y = OneHot<axis = 0>(i, d, v)", i=ints(0, -1, 9), d=np.int64(3), v=(2,)),
    *each("Gather GatherElements", "y = Op<axis = 1>(x, i)", x=(2, 3), i=ints([0, -1], [2, 2])),
    case("y = GatherND<batch_dims = 1>(x, i)", x=(2, 3, 2), i=ints([[0], [-1]], [[1], [1]])),
    *[
        one
        for how in ("add", "mul", "max", "min")
        for one in (
            case(f'y = ScatterND<reduction = "{how}">(x, i, u)', x=(3, 2), i=ints([2], [-1]), u=(2, 2)),
            case(f'y = ScatterElements<reduction = "{how}">(x, i, u)', x=(3, 1), i=ints([2], [-1]), u=(2, 1)),
        )
    ],
    case("y = Scatter(x, i, u)", 10, x=(3, 1), i=ints([2], [0]), u=(2, 1)),
    case('y = TensorScatter<mode = "circular">(c, u, i)', c=(2, 4, 3), u=(2, 2, 3), i=ints(3, 1)),
    case("y = ReverseSequence(x, n)", x=(4, 3), n=ints(2, 4, 1)),
    case("y = NonZero(c)", c=FLAGS),
    case("y = Compress<axis = 1>(x, c)", x=(2, 3), c=FLAGS[0]),
    case("y, f, i, n = Unique<sorted = 0, axis = 0>(x)", x=ints([2, 1], [1, 5], [2, 1], [1, 0])),
    case("y = MatMul(a, b)", a=(2, 1, 3, 4), b=(3, 4, 2)),
    case("y = MatMul(a, b)", a=WHOLE, b=ints(1, 2, 3)),
    case("y = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(a, b, c)", a=(3, 2), b=(3, 4), c=(2, 1)),
    case("y = Gemm<transB = 1>(a, b, c)", a=(2, 3), b=(4, 3), c=(4,)),
    case("y = GroupedMatMul(x, w, g, b)", 29, x=(2, 3), w=(3, 3, 2), g=ints([2, 0], [1, 1]), b=(3, 2)),
    case('y = Einsum<equation = "bij, bjk -> ki">(a, b)', a=(2, 3, 4), b=(2, 4, 2)),
    case("y = Det(x)", x=(2, 3, 3)),
    case("y = DequantizeLinear(x, s, z)", x=np.int8(WHOLE), s=(3,), z=np.int8([1, 0, -2])),
    *each(
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "y = Op<ignore_index = 1>(x, t, w)",
        x=(2, 3, 2),
        t=ints([0, 1], [2, 2]),
        w=SMALL[0],
    ),
    case("y = BatchNormalization(x, s, b, m, v)", x=(2, 3, 4), s=(3,), b=(3,), m=(3,), v=SMALL[0]),
    case(
        "y, p, q = BatchNormalization<training_mode = 1>(x, s, b, m, v)", x=(4, 3), s=(3,), b=(3,), m=(3,), v=SMALL[0]
    ),
    case("y = InstanceNormalization(x, s, b)", x=IMAGE, s=(4,), b=(4,)),
    case("y = GroupNormalization<num_groups = 2>(x, s, b)", x=IMAGE, s=(4,), b=(4,)),
    case("y, m, r = LayerNormalization<axis = 1>(x, s, b)", x=(2, 3, 4), s=(3, 4), b=(3, 4)),
    *each("LayerNormalization RMSNormalization", "y = Op<axis = 1>(x, s)", x=(2, 3, 4), s=(4,)),
    *each("MeanVarianceNormalization GlobalAveragePool GlobalMaxPool", "y = Op(x)", x=IMAGE),
    case("y = GlobalLpPool(x)", 21, x=IMAGE),
    case("y = LRN<size = 3, alpha = 0.5>(x)", x=IMAGE),
    case("y = Conv<group = 2, pads = [1, 0, 0, 2], dilations = [1, 2]>(x, w, b)", x=IMAGE, w=(2, 2, 2, 3), b=(2,)),
    case('y = Conv<auto_pad = "SAME_LOWER", strides = [2]>(x, w)', x=(1, 2, 7), w=(3, 2, 4)),
    case(
        "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2], group = 2>(x, w, b)",
        x=IMAGE,
        w=(4, 3, 3, 2),
        b=(6,),
    ),
    case('y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2]>(x, w)', x=(1, 2, 4), w=(2, 1, 3)),
    case("y = ConvTranspose<output_shape = [8], strides = [2]>(x, w)", x=(1, 2, 4), w=(2, 1, 3)),
    case('y, s = CausalConvWithState<activation = "silu">(x, w, , p)', 27, x=(1, 2, 4), w=(2, 1, 3), p=(1, 2, 2)),
    case(
        "y = DeformConv<offset_group = 2, pads = [1, 0, 0, 0]>(x, w, o, b, m)",
        x=(1, 2, 3, 3),
        w=(3, 2, 2, 2),
        o=(1, 16, 3, 2),
        b=(3,),
        m=(1, 8, 3, 2),
    ),
    case("y = Col2Im<pads = [1, 0, 0, 0], strides = [2, 1]>(x, s, k)", x=(1, 8, 4), s=ints(3, 3), k=ints(2, 2)),
    *each(
        "MaxPool AveragePool",
        "y = Op<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 0, 1], ceil_mode = 1>(x)",
        x=IMAGE,
    ),
    *each("MaxPool AveragePool LpPool", "y = Op<kernel_shape = [2], dilations = [2]>(x)", 19, x=(2, 2, 7)),
    case("y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x)", x=IMAGE),
    case("y, i = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1], storage_order = 1>(x)", x=IMAGE),
    case(
        "p, i = MaxPool<kernel_shape = [2], strides = [2]>(x) y = MaxUnpool<kernel_shape = [2], strides = [2]>(p, i)",
        21,
        x=(2, 2, 6),
    ),
    *[
        case(f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "{how}">(x, , , s)', x=IMAGE, s=sizes)
        for mode in ("nearest", "linear", "cubic")
        for how, sizes in (("half_pixel", ints(2, 4, 7, 4)), ("align_corners", ints(2, 4, 3, 8)))
    ],
    case(
        'c = Constant<value_floats = [0.6, 0.5]>() y = Resize<mode = "linear", antialias = 1, axes = [2, 3]>(x, , c)',
        x=IMAGE,
    ),
    case("c = Constant<value = float[4] {1, 1, 2, 3}>() y = Upsample(x, c)", 9, x=IMAGE),
    *[
        case(f'y = GridSample<mode = "{mode}", padding_mode = "{outside}">(x, g)', x=IMAGE, g=GRID)
        for mode, outside in (("linear", "reflection"), ("nearest", "border"), ("cubic", "zeros"))
    ],
    case("y = AffineGrid(t, s)", t=(2, 2, 3), s=ints(2, 1, 3, 2)),
    case(
        "y = RoiAlign<output_height = 2, sampling_ratio = 2>(x, r, i)", x=IMAGE, r=floats([0.4, 1.1, 4, 3.3]), i=ints(1)
    ),
    case("y = Attention<is_causal = 1>(q, k, v)", **HEADS),
    case("y, a, b, s = Attention<softcap = 2.0>(q, k, v, m, p, r)", **HEADS, m=(3, 6), p=(2, 2, 1, 6), r=(2, 2, 1, 4)),
    case("y = Attention<q_num_heads = 2, kv_num_heads = 1>(q, k, k, m)", q=(1, 2, 4), k=(1, 3, 2), m=FLAGS),
    case("y = RotaryEmbedding<interleaved = 1>(x, c, s, p)", x=(1, 2, 3, 4), c=(5, 2), s=(5, 2), p=ints([4, 0, 2])),
    case(
        "y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 1>(q, k, k, , d, b)",
        27,
        q=(2, 3, 4),
        k=(2, 3, 2),
        d=(2, 3, 1),
        b=(2, 3, 1),
    ),
    case('y, l = RNN<hidden_size = 2, direction = "reverse">(x, w, r, b, n, h)', **cell(1), n=LENGTHS),
    *[case(f"y, l = GRU<hidden_size = 2, linear_before_reset = {k}>(x, w, r, b, , h)", **cell(3)) for k in (0, 1)],
    case('y, l, c = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r, b, , h, h)', **cell(4, 2)),
    case(
        'y, l, c = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r, b, n, h, h, p)',
        **cell(4, 2),
        n=LENGTHS,
        p=(2, 6),
    ),
    case(
        """y = LSTM<hidden_size = 2, clip = 0.8, activations = ["HardSigmoid", "Softsign", "Tanh"],
            activation_alpha = [0.3], activation_beta = [0.4]>(x, w, r, b, , h)""",
        **cell(4),
    ),
    *each("HannWindow HammingWindow BlackmanWindow", "y = Op<periodic = 0>(n)", n=np.int64(6)),
    case("y = DFT<onesided = 1>(x, n)", x=(2, 5, 1), n=np.int64(6)),
    case("y = DFT<inverse = 1>(x)", x=(2, 4, 2)),
    case("y = STFT(x, s, w)", x=(2, 11, 1), s=np.int64(3), w=(4,)),
    case(
        """s = SplitToSequence<axis = 1, keepdims = 0>(x) a = SequenceAt(s, i) e = SequenceErase(s)
        t = SequenceInsert(e, a, i) y = ConcatFromSequence<axis = 0, new_axis = 1>(t)""",
        x=(2, 3),
        i=np.int64(-2),
    ),
    case("s = SequenceEmpty() t = SequenceInsert(s, x) y = SequenceLength(t)", x=(2,)),
    case(
        """s = SequenceConstruct(a, b) m = SequenceMap<body = f (float[N] e) => (float[N] g) { g = Sin(e) }>(s)
        y = ConcatFromSequence<axis = 0>(m)""",
        a=(2,),
        b=(3,),
    ),
    case("o = Optional(x) h = OptionalHasElement(o) e = OptionalGetElement(o) y = Where(h, e, x)", x=(2,)),
    case(
        """s = ReduceSum<keepdims = 0>(x) c = Greater(s, z) y = If<then_branch = a () => (float[3] t) { t = Sin(x) },
            else_branch = b () => (float[3] e) { e = Mul(x, w) }>(c)""",
        x=(3,),
        w=(3,),
        z=np.float32(0),
    ),
    *[case(f"y, z = Loop<{BODY}>(n, c, x)", n=np.int64(n), c=np.True_, x=(3,), w=SMALL[0]) for n in (3, 20)],
    case(
        """y = Loop<body = step (int64 i, bool on, float s) => (bool next, float t) {
            t = Mul(s, w) next = Less(t, top) }>(n, c, x)""",
        n=np.int64(2**63 - 1),
        c=np.True_,
        x=np.float32(0.3),
        w=np.float32(1.7),
        top=np.float32(5),
    ),
    case(
        """y, z = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [1],
            body = step (float[2] s, float[2] e) => (float[2] t, float[2] u) { t = Mul(s, e) u = Add(t, w) }>(h, x)""",
        h=(2,),
        x=(2, 4),
        w=(2,),
    ),
    # What is fused, and what only looks so.
    *[
        case("t = Transpose<perm = [1, 0]>(w) p = MatMul(x, t) y = Add(b, p)", x=(2, 3, 4), w=(5, 4), b=bias)
        for bias in ((5,), (3, 1), (2, 1, 1, 5))
    ],
    *[
        case(
            f"""c = Constant<value_float = 0.7>() z = Constant<value_float = 0.0>() a = Mul(q, {factor})
            p = MatMul(a, k) d = Div(p, c) s = Add(d, m) w = Softmax<axis = {axis}>(s) n = IsNaN(w) g = Where(n, z, w)
            y = MatMul(g, v)""",
            **SCORES,
            m=mask,
            f=np.float32(1.3),
        )
        for factor, axis, mask in (("c", -1, (3, 5)), ("f", 3, (5,)), ("c", 2, (5,)), ("c", -1, (2, 1, 1, 1, 5)))
    ],
]


def build(nodes, opset, inputs, stored=False):
    """The model and its inputs. If those are `stored`, they are its initialisers instead."""
    random = np.random.default_rng(0)
    drawn = {
        name: random.standard_normal(given, np.float32) if isinstance(given, tuple) else np.asarray(given)
        for name, given in inputs.items()
    }
    graph = onnx.parser.parse_graph(f"case () => () {{ {nodes} }}")
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output)
    for name, array in drawn.items():
        tensor = numpy_helper.from_array(array, name)
        if stored:
            graph.initializer.append(tensor)
        else:
            graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, array.shape))
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)]), drawn


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, one in enumerate(CASES):
        onnx.save(build(*one, stored=True)[0], folder / f"{number}.onnx")
