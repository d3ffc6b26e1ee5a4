# Generated from the registry by test_ops_stub.py.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from ._tensor import Tensor

_Input: TypeAlias = Tensor | ArrayLike
_Attribute: TypeAlias = _Input | DTypeLike | None

__all__: list[str]

def __getattr__(name: str) -> Callable[..., Any]: ...
def ACos(x: _Input) -> Tensor:
    """The inverse cosine, in radians. Its derivative at -1 and at 1 is -inf."""
def Abs(x: _Input) -> Tensor:
    """The absolute value, for floats and integers, and the real modulus of a complex number. The gradient at 0 is 0."""
def Acosh(x: _Input) -> Tensor:
    """The inverse hyperbolic cosine. Its derivative at 1 is +inf."""
def AdaptiveAvgPool2D(x: _Input, output_size: _Attribute) -> Tensor:
    """Averages the last two axes of `x`, whose rank is 3 or 4, to a given size."""
def AdaptiveAvgPool2DGrad(dy: _Input, input_size: _Attribute) -> Tensor:
    """The gradient of [`AdaptiveAvgPool2D`]: shares each entry of `dy` equally among the cells of its window."""
def AdaptiveAvgPool3D(x: _Input, output_size: _Attribute) -> Tensor:
    """`AdaptiveAvgPool2D` over the last three axes of `x`, whose rank is 4 or 5."""
def AdaptiveMaxPool2D(x: _Input, output_size: _Attribute) -> tuple[Tensor, Tensor]:
    """The maximum of each window of [`AdaptiveAvgPool2D`], and its position in the plane, `row * W + column`, as `i64`."""
def AdaptiveMaxPool2DGrad(dy: _Input, indices: _Input, input_size: _Attribute) -> Tensor:
    """The gradient of [`AdaptiveMaxPool2D`]: adds each entry of `dy` to the cell of its plane that `indices` names."""
def AdaptiveMaxPool3D(x: _Input, output_size: _Attribute) -> tuple[Tensor, Tensor]:
    """The maximum of each window of `AdaptiveAvgPool3D`, and its row-major `i64` position in the volume."""
def Add(x: _Input, y: _Input) -> Tensor:
    """`x + y`, for floats and integers. The inputs broadcast."""
def AddN(xs: Sequence[_Input]) -> Tensor:
    """The sum of one or more tensors of one shape and dtype, floats or integers. Nothing broadcasts."""
def Addcdiv(x: _Input, x1: _Input, x2: _Input, value: _Input) -> Tensor:
    """`x + value * x1 / x2`, for floats."""
def Addcmul(x: _Input, x1: _Input, x2: _Input, value: _Input) -> Tensor:
    """`x + value * x1 * x2`, for floats and integers."""
def AffineGrid(theta: _Input, align_corners: bool = ..., *, output_size: _Attribute) -> Tensor:
    """The centres of the cells of an image, in coordinates from -1 to 1, under an affine map for each image of a batch."""
def AffineGridGrad(dgrid: _Input, align_corners: bool = ..., *, output_size: _Attribute) -> Tensor:
    """The gradient that [`AffineGrid`] sends to `theta` when `dgrid` is that of the grid."""
def AllGather(x: _Input, group: _Attribute = ..., rank_size: _Attribute = ..., mean_flag: bool = ...) -> Tensor:
    """The `x` of all ranks, joined along axis 0 in rank order. Their shapes must be the same."""
def AllGatherRowCounts(values: _Input, dense_shape: _Attribute) -> Tensor:
    """How many rows each rank lists, given the `values` of a row-sparse tensor. The rules of `AllReduce` and `_MirrorOperator` start a sparse sum with it; a rank whose term is dense answers with its `AllReduce`."""
def AllGatherV(x: _Input, output_split_sizes: _Input, group: _Attribute = ...) -> Tensor:
    """`AllGather` for ranks that hold different numbers of rows. `output_split_sizes` lists those, alike on every rank."""
def AllReduce(x: _Input, op: _Attribute = ..., group: _Attribute = ...) -> Tensor:
    """Combines the `x` of all ranks, element by element, and gives every rank the result. It takes floats or integers."""
def Angle(x: _Input) -> Tensor:
    """The angle of a complex number or a real float, in `[-pi, pi]` and in the real dtype."""
def Arange(start: _Attribute = ..., *, end: _Attribute, step: _Attribute = ..., dtype: _Attribute = ...) -> Tensor:
    """The vector of `start + i * step` for each `i` below `ceil((end - start) / step)`."""
def ArgMaxWithValue(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> tuple[Tensor, Tensor]:
    """The `i64` index and the value of the first largest float or integer along an axis. NaN counts as the largest."""
def ArgMinWithValue(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> tuple[Tensor, Tensor]:
    """The `i64` index and the value of the first smallest float or integer along an axis. NaN counts as the smallest."""
def Argmax(x: _Input, axis: _Attribute = ..., output_type: _Attribute = ...) -> Tensor:
    """The index of the first largest float or integer along an axis, which is removed. NaN counts as the largest."""
def Argmin(x: _Input, axis: _Attribute = ..., output_type: _Attribute = ...) -> Tensor:
    """The index of the first smallest float or integer along an axis, which is removed. NaN counts as the smallest."""
def Asin(x: _Input) -> Tensor:
    """The inverse sine, in radians. Its derivative at -1 and at 1 is +inf."""
def Asinh(x: _Input) -> Tensor:
    """The inverse hyperbolic sine."""
def Assign(parameter: _Input, value: _Input) -> Tensor:
    """Stores `value` in a parameter of the same dtype and shape, and returns it. No gradient flows through a store."""
def AssignAddScaled(parameter: _Input, value: _Input, scale: _Input) -> Tensor:
    """Adds `scale` times `value`, which is dense or row-sparse, to what a parameter holds, and returns the parameter."""
def Atan(x: _Input) -> Tensor:
    """The inverse tangent, in radians."""
def Atan2(x: _Input, y: _Input) -> Tensor:
    """The angle in `[-pi, pi]` of the point with ordinate `x` and abscissa `y`."""
def Atanh(x: _Input) -> Tensor:
    """The inverse hyperbolic tangent. At -1 and 1 it is -inf and +inf, with a derivative of +inf."""
def AvgPool(x: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """The mean of each window of `x [N, C, H, W]`. Padding does not count in the divisor."""
def AvgPool3D(x: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., pad: _Attribute = ..., ceil_mode: bool = ..., count_include_pad: bool = ..., divisor_override: _Attribute = ...) -> Tensor:
    """The sum of each window of `x [N, C, D, H, W]`, padded with zeros, over a divisor."""
def AvgPool3DGrad(dy: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., pad: _Attribute = ..., ceil_mode: bool = ..., count_include_pad: bool = ..., divisor_override: _Attribute = ..., *, input_size: _Attribute) -> Tensor:
    """The gradient of [`AvgPool3D`]: adds each entry of `dy`, over its divisor, to the real cells of its window."""
def AvgPoolGrad(dy: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., *, input_size: _Attribute) -> Tensor:
    """The gradient of [`AvgPool`]: shares each entry of `dy` equally among the real cells of its window."""
def AvgPoolV1(x: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """[`AvgPool`] under a second name."""
def BCEWithLogitsLoss(input: _Input, target: _Input, weight: _Input | None = ..., posWeight: _Input | None = ..., reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `weight * (posWeight * target * softplus(-input) + (1 - target) * softplus(input))`."""
def BNInferGrad(dy: _Input, scale: _Input, variance: _Input, epsilon: float = ...) -> Tensor:
    """`dy * scale / sqrt(variance + epsilon)` for each channel: the gradient of `x` in an inference [`BatchNorm`]."""
def BatchMatMul(x: _Input, w: _Input, transpose_a: bool = ..., transpose_b: bool = ...) -> Tensor:
    """The matrix product over the last two axes of floats of rank 2 or more. The leading axes broadcast."""
def BatchNorm(x: _Input, scale: _Input, bias: _Input, mean: _Input, variance: _Input, is_training: bool = ..., epsilon: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """`(x - m) / sqrt(v + epsilon) * scale + bias` for each channel of `x`, which is `[N, C]` or `[N, C, H, W]`."""
def BatchNormGrad(dy: _Input, x: _Input, scale: _Input, mean: _Input, variance: _Input, is_training: bool = ..., epsilon: float = ..., is_scale_or_bias_grad: bool = ...) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients that [`BatchNorm`] sends to `x`, `scale` and `bias` when `dy` is that of `y`."""
def BesselDerivative(x: _Input, kind: _Attribute, order: _Attribute, derivative: _Attribute) -> Tensor:
    """A Bessel function of order 0 or 1, or one of its derivatives."""
def BesselI0(x: _Input) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
def BesselI0e(x: _Input) -> Tensor:
    """`exp(-abs(x)) * I0(x)`, which is finite for large `x`. The gradient at 0 is 0."""
def BesselI1(x: _Input) -> Tensor:
    """The modified Bessel function of the first kind and order 1. It is smooth at 0, with a derivative of 0.5."""
def BesselI1e(x: _Input) -> Tensor:
    """`exp(-abs(x)) * I1(x)`, which is finite for large `x`. Its derivative at 0 is 0.5."""
def BesselIn(x: _Input, order: _Attribute, scaled: _Attribute) -> Tensor:
    """The modified Bessel function of the first kind and of a whole order. Those of orders 0 and 1 have their derivatives of every order in this family."""
def BesselJ0(x: _Input) -> Tensor:
    """The Bessel function of the first kind and order 0. It is 0 at both infinities."""
def BesselJ1(x: _Input) -> Tensor:
    """The Bessel function of the first kind and order 1. It is 0 at both infinities."""
def BesselK0(x: _Input) -> Tensor:
    """The modified Bessel function of the second kind and order 0, for `x >= 0`. It is +inf at 0."""
def BesselK0e(x: _Input) -> Tensor:
    """`exp(x) * K0(x)`, which neither overflows nor underflows for large `x`."""
def BesselK1(x: _Input) -> Tensor:
    """The modified Bessel function of the second kind and order 1, for `x >= 0`. It is +inf at 0."""
def BesselK1e(x: _Input) -> Tensor:
    """`exp(x) * K1(x)`, which neither overflows nor underflows for large `x`."""
def BesselY0(x: _Input) -> Tensor:
    """The Bessel function of the second kind and order 0, for `x >= 0`. It is -inf at 0."""
def BesselY1(x: _Input) -> Tensor:
    """The Bessel function of the second kind and order 1, for `x >= 0`. It is -inf at 0."""
def BetaShare(a: _Input, b: _Input, x: _Input, orders: _Attribute) -> Tensor:
    """`Betainc` of inputs of one shape, or a derivative by its parameters."""
def Betainc(a: _Input, b: _Input, x: _Input) -> Tensor:
    """The integral of `t^(a - 1) (1 - t)^(b - 1) / beta(a, b)` from 0 to `x`, for floats `a > 0`, `b > 0` and `0 <= x <= 1`."""
def BiasAdd(x: _Input, bias: _Input) -> Tensor:
    """Adds `bias [C]` along axis 1 of `x [N, C, ...]`, whose rank is 2 to 5."""
def BinaryCrossEntropy(input: _Input, target: _Input, weight: _Input | None = ..., reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `-weight * (target * log(input + 1e-12) + (1 - target) * log(1 - input + 1e-12))`."""
def BinaryCrossEntropyTerms(input: _Input, target: _Input) -> Tensor:
    """The terms of [`BinaryCrossEntropy`] before they are weighted. An `input` outside 0 to 1 is an error."""
def Bincount(x: _Input, weights: _Input | None = ..., minlength: _Attribute = ...) -> Tensor:
    """For each number from 0 to the largest in the integer vector `x`, how often it occurs, as an `i64`."""
def Bisect(sorted: _Input, values: _Input, right: _Attribute) -> Tensor:
    """`SearchSorted` in `i64`."""
def BitwiseAnd(x: _Input, y: _Input) -> Tensor:
    """The bits that are set in both of two tensors of integers or bools."""
def BitwiseNot(x: _Input) -> Tensor:
    """Integers or bools with every bit flipped."""
def BitwiseOr(x: _Input, y: _Input) -> Tensor:
    """The bits that are set in either of two tensors of integers or bools."""
def BitwiseXor(x: _Input, y: _Input) -> Tensor:
    """The bits that are set in exactly one of two tensors of integers or bools."""
def BoxSamples(x: _Input, boxes: _Input, images: _Input, bins: _Attribute, spatial_scale: _Attribute, sample_num: _Attribute, aligned: _Attribute, derivative: _Attribute, adjoint: _Attribute) -> Tensor:
    """The bins of `ROIAlign` for `boxes [K, 4]` in the `images [K]`, a derivative of each by its own box, or the adjoint of either in the features."""
def Broadcast(xs: Sequence[_Input], root_rank: _Attribute, group: _Attribute = ...) -> tuple[Tensor, ...]:
    """The `xs` of one rank, on every rank. The others give tensors of the same shapes. All share a dtype."""
def BroadcastPositions(indices: _Input, shape: _Attribute, sparse_shape: _Attribute) -> Tensor:
    """For each of the coordinates `indices`, the `i64` row-major position of the element that broadcasting puts there."""
def BroadcastTo(x: _Input, shape: _Attribute) -> Tensor:
    """Stretches `x` to a shape, with the last axes aligned."""
def COOTensorGetDenseShape(x: _Input) -> Tensor:
    """The shape of a COO tensor, as an `i64` vector."""
def COOTensorGetIndices(x: _Input) -> Tensor:
    """The `i64` coordinates of a COO tensor, of shape `[entries, rank]`."""
def COOTensorGetValues(x: _Input) -> Tensor:
    """The value of each entry of a COO tensor."""
def CSRCoordinates(indptr: _Input, indices: _Input, dense_shape: _Attribute) -> tuple[Tensor, Tensor]:
    """The `i64` row and column of each entry of a CSR pattern, which is checked as in `MakeCSRTensor`."""
def CSRDiv(indptr: _Input, indices: _Input, values: _Input, dense_tensor: _Input, dense_shape: _Attribute) -> Tensor:
    """The values of a CSR tensor, each divided by the element of `dense_tensor` at its place."""
def CSRMV(indptr: _Input, indices: _Input, values: _Input, dense_tensor: _Input, dense_shape: _Attribute) -> Tensor:
    """A CSR matrix times a vector. Shape `[columns, 1]` gives `[rows, 1]`, and `[columns]` gives `[rows]`."""
def CSRMul(indptr: _Input, indices: _Input, values: _Input, dense_tensor: _Input, dense_shape: _Attribute) -> Tensor:
    """The values of a CSR tensor, each times the element of `dense_tensor` at its place."""
def CSRReduceSum(indptr: _Input, indices: _Input, values: _Input, dense_shape: _Attribute, axis: _Attribute) -> Tensor:
    """The dense sum of a CSR tensor along an axis, which stays with extent 1."""
def CSRSparseMatrixPositions(x_batch_pointers: _Input, x_row_pointers: _Input, x_col_indices: _Input, dense_shape: _Attribute) -> Tensor:
    """The `i64` row-major position at which `CSRSparseMatrixToDense` adds each entry."""
def CSRSparseMatrixToDense(x_dense_shape: _Input, x_batch_pointers: _Input, x_row_pointers: _Input, x_col_indices: _Input, x_values: _Input) -> Tensor:
    """The dense form of a CSR matrix, or of a batch of them. Entries at one place add up."""
def CSRTensorGetDenseShape(x: _Input) -> Tensor:
    """The shape of a CSR tensor, as an `i64` vector."""
def CSRTensorGetIndices(x: _Input) -> Tensor:
    """The `i64` column of each entry of a CSR tensor."""
def CSRTensorGetIndptr(x: _Input) -> Tensor:
    """The `i64` position at which each row of a CSR tensor starts, and then the number of entries."""
def CSRTensorGetValues(x: _Input) -> Tensor:
    """The values of a CSR tensor, with a slice for each entry."""
def CTCLossV2(log_probs: _Input, targets: _Input, input_lengths: _Input, target_lengths: _Input, blank: _Attribute = ..., reduction: _Attribute = ..., zero_infinity: bool = ...) -> Tensor:
    """Connectionist temporal classification: for each sequence, `-log` of the sum over the paths that spell its target."""
def Cast(x: _Input, dtype: _Attribute) -> Tensor:
    """`x` in another dtype. A float becomes an integer by rounding toward zero, and anything nonzero becomes true."""
def Cdist(x1: _Input, x2: _Input, p: float = ...) -> Tensor:
    """The `p`-norm distance from each row of `x1` to each row of `x2`."""
def CdistDirections(x1: _Input, x2: _Input, y: _Input, weights: _Input, adjoint: bool = ...) -> Tensor:
    """The gradient that the Euclidean `Cdist` sends to `x2`, where `y` holds the distances."""
def CeLU(x: _Input, alpha: float = ...) -> Tensor:
    """`x` for `x > 0`, and `alpha * (exp(x / alpha) - 1)` otherwise. The derivative at 0 is 1."""
def Ceil(x: _Input) -> Tensor:
    """Rounds a float up, and keeps an integer. The gradient is zero, also at the jumps."""
def Cholesky(x: _Input, upper: bool = ...) -> Tensor:
    """The lower triangular `l` with a positive diagonal and `l · lᵀ = x`, for each matrix of floats in the last two axes."""
def CholeskyInverse(x: _Input, upper: bool = ...) -> Tensor:
    """The inverse of `l · lᵀ`, where `l` is the lower triangle of each square matrix of floats."""
def CholeskySolve(b: _Input, factor: _Input, upper: bool = ...) -> Tensor:
    """Solves `l · lᵀ · y = b` for floats, where `l` is the lower triangle of `factor`."""
def Col2Im(x: _Input, kernel_size: _Attribute, dilation: _Attribute = ..., padding: _Attribute = ..., stride: _Attribute = ..., *, output_size: _Attribute) -> Tensor:
    """The adjoint of [`Im2Col`]: adds each entry of `x [N, C, KH * KW, OH * OW]` to the cell that it would be copied from. Entries in the padding are dropped, and cells that no patch covers are 0."""
def Complex(real: _Input, imag: _Input) -> Tensor:
    """The complex number `real + i imag`, for two tensors of `f32` or of `f64`, which broadcast."""
def ComplexAbs(x: _Input) -> Tensor:
    """The modulus of a complex number, in the real dtype, without overflow or underflow in the squares."""
def ComplexFactors(parts: Sequence[_Input], routine: _Attribute) -> tuple[Tensor, ...]:
    """The kernel of `MatrixDeterminant`, its derivatives, `Eigh` and `Svd` on complex matrices, and of `Eig`."""
def ComplexProduct(x: _Input, w: _Input, transpose_a: bool = ..., transpose_b: bool = ...) -> Tensor:
    """`BatchMatMul` on complex numbers, as one real product."""
def ComplexQuotient(a: _Input, b: _Input, c: _Input, d: _Input) -> tuple[Tensor, Tensor]:
    """The parts of `(a + i b) / (c + i d)`, by Smith's method, which squares nothing. It computes a complex `Div`."""
def CompressPositions(places: _Input, dense_shape: _Attribute) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The `i64` pattern of the batch of CSR matrices with entries at some row-major `places`, and those in its order."""
def Concat(xs: Sequence[_Input], axis: _Attribute = ...) -> Tensor:
    """Joins one or more tensors along an existing axis. Their other extents must agree."""
def Conj(x: _Input) -> Tensor:
    """The complex conjugate. A real float is returned as it is."""
def Conv2D(x: _Input, w: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ...) -> Tensor:
    """The cross-correlation of images `x [N, C, H, W]` with filters `w [O, C / group, KH, KW]`, which are not flipped. The result is `[N, O, OH, OW]`, and `pad` lists top, bottom, left and right."""
def Conv2DBackpropFilter(dy: _Input, x: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ..., *, filter_size: _Attribute) -> Tensor:
    """The gradient that [`Conv2D`] sends to its filter when `dy` is that of its result."""
def Conv2DBackpropInput(dy: _Input, w: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ..., *, input_size: _Attribute) -> Tensor:
    """The gradient that [`Conv2D`] sends to its input when `dy` is that of its result."""
def Conv2DTranspose(x: _Input, w: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ..., *, input_size: _Attribute) -> Tensor:
    """The adjoint of [`Conv2D`] in its input, as a layer that enlarges images: `x` has the shape of that convolution's result. Cells that no window covers are 0."""
def Conv3D(x: _Input, w: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ...) -> Tensor:
    """[`Conv2D`] for volumes: `x [N, C, D, H, W]` and `w [O, C / group, KD, KH, KW]` give `[N, O, OD, OH, OW]`. The first two entries of `pad` are the front and the back."""
def Conv3DBackpropFilter(dy: _Input, x: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ..., *, filter_size: _Attribute) -> Tensor:
    """The gradient that [`Conv3D`] sends to its filter when `dy` is that of its result."""
def Conv3DBackpropInput(dy: _Input, w: _Input, pad_mode: _Attribute = ..., pad: _Attribute = ..., stride: _Attribute = ..., dilation: _Attribute = ..., group: _Attribute = ..., *, input_size: _Attribute) -> Tensor:
    """The gradient that [`Conv3D`] sends to its input when `dy` is that of its result."""
def Convolution(x: _Input, w: _Input, bias: _Input | None = ..., stride: _Attribute = ..., padding: _Attribute = ..., dilation: _Attribute = ..., transposed: bool = ..., output_padding: _Attribute = ..., groups: _Attribute = ...) -> Tensor:
    """The cross-correlation of `x [N, C, ...]` with `w [O, C / groups, ...]` over 1, 2 or 3 axes, plus `bias [O]`."""
def CopySign(x: _Input, other: _Input) -> Tensor:
    """The magnitude of `x` with the sign of `other`, also of a zero or a NaN. The gradient at an `x` of 0 is 0."""
def Cos(x: _Input) -> Tensor:
    """The cosine of an angle in radians."""
def Cosh(x: _Input) -> Tensor:
    """The hyperbolic cosine."""
def Cross(x: _Input, other: _Input, dim: _Attribute = ...) -> Tensor:
    """The cross product of floats or integers of one shape, along an axis of extent 3."""
def CrossEntropyLoss(input: _Input, target: _Input, weight: _Input | None = ..., reduction: _Attribute = ..., ignore_index: _Attribute = ..., label_smoothing: float = ...) -> Tensor:
    """`-sum(weight q log_softmax(input))` over the classes, on axis 1 of `input [N, C, ...]` or the only one of `[C]`."""
def CrossEntropyTerms(logits: _Input, labels: _Input | None = ..., shares: _Input | None = ..., weight: _Input | None = ..., *, ignore_index: _Attribute, label_smoothing: _Attribute) -> Tensor:
    """The terms `[N]` of `CrossEntropyLoss` for `logits [N, C]`, and either `labels [N]` or `shares [N, C]`."""
def CrossEntropyTermsGrad(dy: _Input, logits: _Input, labels: _Input | None = ..., shares: _Input | None = ..., weight: _Input | None = ..., *, ignore_index: _Attribute, label_smoothing: _Attribute) -> Tensor:
    """The gradient that `CrossEntropyTerms` sends to its logits when `dy` is that of its terms."""
def CumProd(x: _Input, axis: _Attribute, exclusive: bool = ..., reverse: bool = ...) -> Tensor:
    """The running product of floats or integers along an axis, in the dtype of `x`."""
def CumSum(x: _Input, axis: _Attribute, exclusive: bool = ..., reverse: bool = ...) -> Tensor:
    """The running sum of floats or integers along an axis, in the dtype of `x`. Floats are added up in `f64`."""
def Cummax(x: _Input, axis: _Attribute) -> tuple[Tensor, Tensor]:
    """The largest float or integer so far along an axis, and its `i64` index. NaN counts as the largest."""
def Cummin(x: _Input, axis: _Attribute) -> tuple[Tensor, Tensor]:
    """The smallest float or integer so far along an axis, and its `i32` index. NaN counts as the smallest."""
def CumulativeLead(x: _Input, axis: _Attribute, reverse: bool = ...) -> Tensor:
    """Each float along an axis less the `log(sum(exp(x)))` of those before it, clamped to ±1000."""
def CumulativeLogsumexp(x: _Input, axis: _Attribute, exclusive: bool = ..., reverse: bool = ...) -> Tensor:
    """The running `log(sum(exp(x)))` of floats along an axis, without overflow or underflow."""
def DCT(x: _Input, type: _Attribute = ..., n: _Attribute = ..., axis: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """The cosine transform of floats along an axis: `y[k] = sum over j of c[j] x[j] cos(t)`."""
def Dense(x: _Input, w: _Input, b: _Input | None = ...) -> Tensor:
    """The affine layer `x · wᵀ + b`, for `x` of shape `[..., in]` and `w` of shape `[out, in]`."""
def DenseToCSRSparseMatrix(dense_input: _Input, indices: _Input) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The elements of a dense matrix, or of a batch of them, at the coordinates `indices`, in the five vectors that `CSRSparseMatrixToDense` takes."""
def Depend(x: _Input, after: Sequence[_Input]) -> Tensor:
    """`x`, once each of `after` has been computed. Those get no gradient."""
def DepthToSpace(x: _Input, block_size: _Attribute) -> Tensor:
    """Spreads channels over blocks of `b` by `b` pixels: shape `[N, b·b·C, H, W]` becomes `[N, C, H·b, W·b]`."""
def Diag(x: _Input) -> Tensor:
    """Zeros with the shape of `x` twice over, and `x` where both halves of a position agree."""
def DiagPart(x: _Input) -> Tensor:
    """Undoes `Diag`: of a tensor whose shape has two equal halves, the entries where both halves of the position agree."""
def Diagonal(x: _Input, offset: _Attribute = ..., dim1: _Attribute = ..., dim2: _Attribute = ...) -> Tensor:
    """One diagonal of the matrices that two axes of `x` span, without a copy."""
def DiagonalGrad(dy: _Input, shape: _Attribute, offset: _Attribute = ..., dim1: _Attribute = ..., dim2: _Attribute = ...) -> Tensor:
    """The gradient of `Diagonal`: zeros, with the last axis of `dy` along one diagonal."""
def Digamma(x: _Input) -> Tensor:
    """The derivative of [`Lgamma`]. It is -inf at +0, and NaN at the negative integers."""
def Dilation2D(x: _Input, filter: _Input, stride: _Attribute = ..., dilation: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """The maximum over each window of `x [N, C, H, W]` plus its channel's `filter [C, KH, KW]`. Padding never wins."""
def Dilation2DWinners(x: _Input, filter: _Input, stride: _Attribute = ..., dilation: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """For each window of `Dilation2D`, the row-major `i64` position in the filter of the tap that wins."""
def DirectionCosine(x: _Input, y: _Input) -> Tensor:
    """`x / hypot(x, y)`, also where that radius is out of range or infinite, and 0 at the origin."""
def Div(x: _Input, y: _Input) -> Tensor:
    """`x / y`. The inputs broadcast, and two integers give their true quotient as `f32`."""
def DivNoNan(x: _Input, y: _Input) -> Tensor:
    """`x / y`, but 0 where `y` is 0. Both gradients are 0 there."""
def DividedSum(x: _Input, axis: _Attribute, keep_dims: _Attribute, divisor: _Attribute) -> Tensor:
    """The sum of floats over some axes, divided by a constant while it is still an `f64`."""
def Dropout(x: _Input, key: _Input, rate: _Attribute) -> Tensor:
    """`x` with each element zeroed at random, and the others scaled by `1 / (1 - rate)`, which keeps the expected value."""
def DynamicSlice(x: _Input, offset: _Input, axis: _Attribute, size: _Attribute) -> Tensor:
    """`size` consecutive slices of `x` along an axis, from the position that `offset`, an integer of rank 0, holds."""
def DynamicSliceGrad(dy: _Input, offset: _Input, axis: _Attribute, extent: _Attribute) -> Tensor:
    """The gradient of `DynamicSlice`: zeros, with `dy` in the window that starts at `offset`."""
def Eig(x: _Input, compute_v: bool = ...) -> tuple[Tensor, ...]:
    """The eigenvalues `w`, and the unit eigenvectors as the columns of `v`, of each square matrix of finite floats or complex numbers in the last two axes. Both are always complex."""
def Eigh(x: _Input, compute_eigenvectors: bool = ..., lower: bool = ...) -> tuple[Tensor, ...]:
    """The ascending eigenvalues `w`, and the unit eigenvectors as the columns of `v`, of each symmetric matrix of finite floats in the last two axes."""
def Einsum(xs: Sequence[_Input], equation: _Attribute) -> Tensor:
    """The sum of products that an equation such as `'bij,bjk->bik'` describes, for one or more tensors of floats."""
def Elu(x: _Input, alpha: float = ...) -> Tensor:
    """`x` for `x > 0`, and `alpha * (exp(x) - 1)` otherwise. The derivative at 0 is `alpha`."""
def EmbeddingLookup(params: _Input, indices: _Input, offset: _Attribute) -> Tensor:
    """Row `index - offset` of the matrix `params`, for each of the `indices`."""
def Equal(x: _Input, y: _Input) -> Tensor:
    """Whether `x == y`, for floats and integers. It is false where either is NaN."""
def Erf(x: _Input) -> Tensor:
    """The error function."""
def Erfc(x: _Input) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
def Erfcx(x: _Input) -> Tensor:
    """`exp(x²) erfc(x)`, which neither overflows nor underflows for large `x`."""
def ErfcxDerivative(x: _Input, order: _Attribute) -> Tensor:
    """A derivative of `Erfcx`."""
def Erfinv(x: _Input) -> Tensor:
    """The inverse of the error function. At -1 and 1 it is -inf and +inf, with a derivative of +inf."""
def Exp(x: _Input) -> Tensor:
    """`e^x`."""
def Exp2(x: _Input) -> Tensor:
    """`2^x`, exact where `x` is whole."""
def Expand(x: _Input, shape: _Attribute) -> Tensor:
    """Another name for `BroadcastTo`: stretches `x` to a shape, with the last axes aligned."""
def ExpandDims(x: _Input, axis: _Attribute) -> Tensor:
    """`x` with a new axis of extent 1."""
def Expm1(x: _Input) -> Tensor:
    """`e^x - 1`, accurate near 0."""
def Eye(n: _Attribute, m: _Attribute = ..., k: _Attribute = ..., dtype: _Attribute = ...) -> Tensor:
    """The `[n, m]` matrix with ones on one diagonal and zeros elsewhere. In Rust this is also `Tensor::eye`."""
def FFT(x: _Input, n: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """`y[k] = sum over j of x[j] exp(-2 pi i j k / n)` along an axis. `x` is complex, `f32` or `f64`, and `y` is complex."""
def FFTN(x: _Input, s: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """`FFT` along several axes."""
def FFTShift(x: _Input, dim: _Attribute = ...) -> Tensor:
    """Rolls `x`, of any dtype, by half of each extent towards higher positions, which moves frequency 0 to the middle."""
def FastGeLU(x: _Input) -> Tensor:
    """`x * sigmoid(1.702 x)`, an approximation of [`GeLU`]."""
def FlashAttentionScore(query: _Input, key: _Input, value: _Input, attn_mask: _Input | None = ..., scale_value: _Attribute = ..., causal: bool = ...) -> Tensor:
    """`softmax(scale_value query · keyᵀ + bias) · value` for each head, which never holds all its scores."""
def FlashAttentionScoreGrad(dy: _Input, query: _Input, key: _Input, value: _Input, attn_mask: _Input | None = ..., *, scale_value: _Attribute, causal: _Attribute, of_mask: _Attribute) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients that `FlashAttentionScore` sends to its inputs when `dy` is that of its result."""
def Flatten(x: _Input) -> Tensor:
    """`x` as a matrix with one row for each position of its first axis. A vector becomes a column."""
def Floor(x: _Input) -> Tensor:
    """Rounds a float down, and keeps an integer. The gradient is zero, also at the jumps."""
def FloorDiv(x: _Input, y: _Input) -> Tensor:
    """The exact quotient `x / y` rounded down, for floats and integers. An integer divided by 0 is 0."""
def FloorMod(x: _Input, y: _Input) -> Tensor:
    """`x - floor(x / y) * y`, which has the sign of `y`, for floats and integers. An integer modulo 0 is 0."""
def Fmax(x: _Input, y: _Input) -> Tensor:
    """The larger of `x` and `y`, for floats and integers; where one is NaN, the other. The one that is taken gets the gradient, and at a tie each gets half."""
def Fmin(x: _Input, y: _Input) -> Tensor:
    """The smaller of `x` and `y`, for floats and integers; where one is NaN, the other. The one that is taken gets the gradient, and at a tie each gets half."""
def Fourier(x: _Input, axes: _Attribute, inverse: _Attribute, scale: _Attribute) -> Tensor:
    """`scale` times the sum of `FFTN` or `IFFTN` of a complex `x`: the kernel of the complex transforms."""
def Frac(x: _Input) -> Tensor:
    """`x - trunc(x)`, which has the sign of `x`, and is NaN at the infinities. The derivative is 1, also at the jumps."""
def GLU(x: _Input, axis: _Attribute = ...) -> Tensor:
    """The gated linear unit: `a * sigmoid(b)`, where `a` and `b` are the two halves of `x` along an axis."""
def GRU(x: _Input, w_ih: _Input, w_hh: _Input, b_ih: _Input | None = ..., b_hh: _Input | None = ..., h0: _Input | None = ...) -> tuple[Tensor, Tensor]:
    """One layer of gated recurrent units over `x [T, N, I]`, with PyTorch's weights `w_ih [3H, I]` and `w_hh [3H, H]`."""
def GammaShare(a: _Input, x: _Input, above: _Attribute, order: _Attribute) -> Tensor:
    """`Igamma` or `Igammac` of inputs of one shape, or a derivative by `a`."""
def Gather(x: _Input, indices: _Input, axis: _Attribute, batch_dims: _Attribute = ...) -> Tensor:
    """The slices of `x` along an axis that `indices` names; the axes of `indices` take the place of that axis."""
def GatherD(x: _Input, index: _Input, dim: _Attribute) -> Tensor:
    """For each entry of `index`, the element of `x` at the same position but for axis `dim`, where the entry says."""
def GatherDGrad(dy: _Input, index: _Input, shape: _Attribute, dim: _Attribute) -> Tensor:
    """The gradient of `GatherD`: zeros, with each element of `dy` added where `GatherD` would have read it."""
def GatherGrad(dy: _Input, indices: _Input, shape: _Attribute, axis: _Attribute, batch_dims: _Attribute = ...) -> Tensor:
    """The gradient of `Gather`: zeros, with each slice of `dy` added where `Gather` would have read it."""
def GatherNd(x: _Input, indices: _Input) -> Tensor:
    """The slices of `x` at the coordinates that lie along the last axis of `indices`."""
def GeLU(x: _Input) -> Tensor:
    """The Gaussian error linear unit in its tanh form, `0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))`."""
def GeLUGrad(dy: _Input, x: _Input) -> Tensor:
    """`dy` times the derivative of [`GeLU`] at `x`."""
def Greater(x: _Input, y: _Input) -> Tensor:
    """Whether `x > y`, for floats and integers. It is false where either is NaN."""
def GreaterEqual(x: _Input, y: _Input) -> Tensor:
    """Whether `x >= y`, for floats and integers. It is false where either is NaN."""
def GridSampler2D(x: _Input, grid: _Input, interpolation_mode: _Attribute = ..., padding_mode: _Attribute = ..., align_corners: bool = ...) -> Tensor:
    """Samples `x [N, C, H, W]` at the points of `grid [N, OH, OW, 2]`, giving `[N, C, OH, OW]`. A point is its column and then its row, each running from -1 to 1 over the image."""
def GridSampler2DGrad(dy: _Input, grid: _Input, interpolation_mode: _Attribute = ..., padding_mode: _Attribute = ..., align_corners: bool = ..., *, derivative: _Attribute, input_size: _Attribute) -> Tensor:
    """The gradient that [`GridSampler2D`] or [`GridSampler2DSlope`] sends to its images, from that of its samples."""
def GridSampler2DSlope(x: _Input, grid: _Input, interpolation_mode: _Attribute = ..., padding_mode: _Attribute = ..., align_corners: bool = ..., *, derivative: _Attribute) -> Tensor:
    """The derivative of each sample of [`GridSampler2D`] by the coordinates of its own point."""
def GridSampler3D(x: _Input, grid: _Input, interpolation_mode: _Attribute = ..., padding_mode: _Attribute = ..., align_corners: bool = ...) -> Tensor:
    """`GridSampler2D` for volumes: samples `x [N, C, D, H, W]` at the points of `grid [N, OD, OH, OW, 3]`, giving `[N, C, OD, OH, OW]`. A point is its column, its row and its layer, each running from -1 to 1."""
def GroupNorm(x: _Input, weight: _Input | None = ..., bias: _Input | None = ..., *, num_groups: _Attribute, eps: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """Standardises each group of neighbouring channels in each image of `x [N, C, ...]`, then multiplies by `weight [C]` and adds `bias [C]`, where those are given."""
def GroupNormGrad(dy: _Input, x: _Input, weight: _Input | None = ..., *, num_groups: _Attribute, eps: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients that [`GroupNorm`] sends to its inputs when `dy` is that of `y`. It works out the moments of `x` anew."""
def HShrink(x: _Input, lambd: float = ...) -> Tensor:
    """0 where `abs(x) <= lambd`, and `x` elsewhere. The gradient at `±lambd` is 0."""
def HSigmoid(x: _Input) -> Tensor:
    """The hard sigmoid, `min(max(x + 3, 0), 6) / 6`. The gradient at -3 and at 3 is 0."""
def HSwish(x: _Input) -> Tensor:
    """The hard swish, `x * min(max(x + 3, 0), 6) / 6`. The derivative is 0 at -3, and 1 at 3."""
def HalfProduct(x: _Input, w: _Input, b: _Input | None = ..., transpose_a: bool = ..., transpose_b: bool = ...) -> Tensor:
    """`BatchMatMul` on `f16` or `bf16`, plus a `b` of rank 0 or for each column, with no wide copy of a factor."""
def HermitianFourier(x: _Input, n: _Attribute, scale: _Attribute) -> Tensor:
    """`scale` times the sum of `IRFFT` along the last axis of a complex `x`: the kernel of the transforms to real signals."""
def Hypot(x: _Input, y: _Input) -> Tensor:
    """`sqrt(x^2 + y^2)`, without overflow or underflow in the squares. Both gradients are 0 at the origin."""
def IDCT(x: _Input, type: _Attribute = ..., n: _Attribute = ..., axis: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """The inverse of the `DCT` of the same `type` and `norm`."""
def IFFT(x: _Input, n: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """The inverse of the `FFT` of the same `norm`, with `exp(2 pi i j k / n)`. `x` is complex, `f32` or `f64`."""
def IFFTN(x: _Input, s: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """`IFFT` along several axes."""
def IFFTShift(x: _Input, dim: _Attribute = ...) -> Tensor:
    """Undoes `FFTShift`, also for an odd extent."""
def IRFFT(x: _Input, n: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """The real signal of length `n` whose `RFFT` is `x`. For `m` entries, `n` is by default `2 (m - 1)`."""
def IRFFTN(x: _Input, s: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """`IFFT` along every axis but the one that is listed last, and then `IRFFT` along that one."""
def Identity(x: _Input) -> Tensor:
    """`x` itself, of any dtype, without a copy."""
def Igamma(a: _Input, x: _Input) -> Tensor:
    """The integral of `t^(a - 1) exp(-t) / gamma(a)` from 0 to `x`, for floats `a >= 0` and `x >= 0`, not both 0."""
def Igammac(a: _Input, x: _Input) -> Tensor:
    """`1 - Igamma(a, x)`, accurate where that is small."""
def Im2Col(x: _Input, ksizes: _Attribute, strides: _Attribute = ..., dilations: _Attribute = ..., pads: _Attribute = ...) -> Tensor:
    """Copies the sliding patches of `x [N, C, H, W]`, of any dtype, into `[N, C, KH * KW, OH * OW]`."""
def Imag(x: _Input) -> Tensor:
    """The imaginary part, in the real dtype. A real float gives zeros. The Rust type is `ImagPart`."""
def InUnits(x: _Input, unit: _Input) -> Tensor:
    """`x / unit`, where an infinite `x` is one infinite unit."""
def Index(x: _Input, indices: Sequence[_Input], axes: _Attribute = ...) -> Tensor:
    """`x`, of any dtype, read at the positions that one or more index tensors hold, which broadcast together."""
def IndexAdd(x: _Input, indices: _Input, source: _Input, axis: _Attribute) -> Tensor:
    """`x` with slice `j` of `source` along an axis added to slice `indices[j]`."""
def IndexFill(x: _Input, index: _Input, value: _Input, dim: _Attribute) -> Tensor:
    """`x` with the slices along an axis that the vector `index` names set to `value`, which has rank 0."""
def IndexPut(x: _Input, indices: Sequence[_Input], values: _Input, axes: _Attribute = ..., accumulate: bool = ...) -> Tensor:
    """`x`, of any dtype, with `values` at the places that `Index` would read. They broadcast to the shape of that result."""
def IndexTo(x: _Input, indices: Sequence[_Input], axes: _Attribute, accumulate: _Attribute, shape: _Attribute) -> Tensor:
    """What `Index` reads, summed down to a given shape: the gradient that `IndexPut` sends to its values."""
def InstanceNorm(x: _Input, gamma: _Input | None = ..., beta: _Input | None = ..., mean: _Input | None = ..., variance: _Input | None = ..., epsilon: float = ..., momentum: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """Standardises each channel of each sample of `x [N, C, ...]` over its two or more cells, then multiplies by `gamma` and adds `beta`."""
def Interp(x: _Input, xp: _Input, fp: _Input, left: _Attribute = ..., right: _Attribute = ...) -> Tensor:
    """The broken line through the points `(xp[i], fp[i])`, at each float of `x`. `xp` must strictly ascend."""
def IsFinite(x: _Input) -> Tensor:
    """Whether `x` is neither NaN nor infinite, as every integer and bool is."""
def IsInf(x: _Input) -> Tensor:
    """Whether `x` is +inf or -inf, which an integer or a bool never is."""
def IsNan(x: _Input) -> Tensor:
    """Whether `x` is NaN, which an integer or a bool never is."""
def KLDivLoss(logits: _Input, labels: _Input, reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `labels * (log(labels) - logits)`, for log-probabilities `logits` of the same shape."""
def Kron(x: _Input, y: _Input) -> Tensor:
    """The Kronecker product of floats of any ranks: a block like `y` for each element of `x`, times that element."""
def Kthvalue(x: _Input, k: _Attribute, dim: _Attribute = ..., keepdim: bool = ...) -> tuple[Tensor, Tensor]:
    """The `k`-th smallest float or integer along an axis, and its `i64` index. That element alone gets the gradient."""
def L1LossExt(input: _Input, target: _Input, reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `abs(input - target)`. The operands broadcast, and the gradient is 0 where they are equal."""
def L2Loss(x: _Input) -> Tensor:
    """Half the sum of the squares of `x`, of rank 0."""
def L2Normalize(x: _Input, axis: _Attribute = ..., epsilon: float = ...) -> Tensor:
    """`x / sqrt(max(sum(x²), epsilon))` for floats, with the sum along one axis."""
def LRN(x: _Input, depth_radius: _Attribute = ..., bias: float = ..., alpha: float = ..., beta: float = ...) -> Tensor:
    """`x * (bias + alpha * S)^-beta` for `x [N, C, H, W]`, where `S` is the sum of `x²` over nearby channels."""
def LRNWindowSum(x: _Input, depth_radius: _Attribute) -> Tensor:
    """The sums of [`LRN`]: each channel of `x [N, C, H, W]` becomes the sum of those near it. It is its own adjoint."""
def LSTM(x: _Input, w_ih: _Input, w_hh: _Input, b_ih: _Input | None = ..., b_hh: _Input | None = ..., h0: _Input | None = ..., c0: _Input | None = ...) -> tuple[Tensor, Tensor, Tensor]:
    """One layer of long short-term memory over `x [T, N, I]`, with PyTorch's weights `w_ih [4H, I]` and `w_hh [4H, H]`."""
def LabelHinges(x: _Input, target: _Input) -> tuple[Tensor, Tensor]:
    """The sum of the hinges of `MultilabelMarginLoss` in each row, and its derivatives, which are whole numbers."""
def LayerNorm(x: _Input, gamma: _Input, beta: _Input, begin_norm_axis: _Attribute = ..., begin_params_axis: _Attribute = ..., epsilon: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """Standardises `x` over its last axes, then multiplies by `gamma` and adds `beta`."""
def LayerNormGrad(x: _Input, dy: _Input, gamma: _Input, begin_norm_axis: _Attribute = ..., epsilon: float = ...) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients that [`LayerNorm`] sends to its inputs when `dy` is that of `y`. It works out the moments of `x` anew."""
def LeakyReLUExt(x: _Input, negative_slope: float = ...) -> Tensor:
    """`x` for `x > 0`, and `negative_slope * x` otherwise. The derivative at 0 is `negative_slope`."""
def LeftShift(x: _Input, y: _Input) -> Tensor:
    """The bits of the integers `x` moved `y` places up, with zeros behind them. A negative `y` moves them all out."""
def Lerp(x: _Input, end: _Input, weight: _Input) -> Tensor:
    """`x + weight * (end - x)`, which is exact at weights 0 and 1. `weight` may lie outside `[0, 1]`."""
def Less(x: _Input, y: _Input) -> Tensor:
    """Whether `x < y`, for floats and integers. It is false where either is NaN."""
def LessEqual(x: _Input, y: _Input) -> Tensor:
    """Whether `x <= y`, for floats and integers. It is false where either is NaN."""
def Lgamma(x: _Input) -> Tensor:
    """`log(abs(gamma(x)))`. It is +inf at 0 and at the negative integers."""
def LinSpace(start: _Input, stop: _Input, num: _Attribute) -> Tensor:
    """`(1 - t) start + t stop` for `num` evenly spaced `t` from 0 to 1, along a new first axis. The floats broadcast."""
def LinearRecurrence(a: _Input, b: _Input, axis: _Attribute, reverse: bool = ...) -> Tensor:
    """The solution of `y[i + 1] = a[i] * y[i] + b[i]` with `y[0] = 0`, along an axis of floats of one shape."""
def LinearScan(a: _Input, b: _Input, initial: _Input | None = ..., *, axis: _Attribute, reverse: bool = ...) -> Tensor:
    """`h[t] = a[t] h[t - 1] + b[t]` along an axis of floats, where `h[-1]` is `initial` or zeros."""
def Load(parameter: _Input) -> Tensor:
    """The present value of a parameter. The gradients of all its loads add up."""
def Log(x: _Input) -> Tensor:
    """The natural logarithm. At 0 it is -inf, with a derivative of +inf."""
def Log10(x: _Input) -> Tensor:
    """The logarithm to base 10, exact at the powers of 10. At 0 it is -inf, with a derivative of +inf."""
def Log1p(x: _Input) -> Tensor:
    """`log(1 + x)`, accurate near 0. At -1 it is -inf, with a derivative of +inf."""
def Log2(x: _Input) -> Tensor:
    """The logarithm to base 2, exact at the powers of 2. At 0 it is -inf, with a derivative of +inf."""
def LogAddExp(x: _Input, y: _Input) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow. An input of -inf gets a gradient of 0, also when both are -inf."""
def LogMatrixDeterminant(x: _Input) -> tuple[Tensor, Tensor]:
    """The sign of the determinant and the logarithm of its magnitude, for each square matrix in the last two axes."""
def LogNdtr(x: _Input) -> Tensor:
    """`log(Ndtr(x))`, also where that underflows or rounds to 1."""
def LogSigmoid(x: _Input) -> Tensor:
    """`log(sigmoid(x))`, without overflow or underflow."""
def LogSoftmax(x: _Input, axis: _Attribute = ...) -> Tensor:
    """`x - log(sum(exp(x)))` along one axis, without overflow or underflow."""
def LogSoftmaxGrad(y: _Input, dy: _Input, axis: _Attribute = ...) -> Tensor:
    """`dy - exp(y) * sum(dy)` along one axis: the gradient of [`LogSoftmax`], from its output `y`."""
def LogSumExp(x: _Input, dim: _Attribute, keepdim: bool = ...) -> Tensor:
    """`log(sum(exp(x)))` of floats over some axes, without overflow. It is -inf over no elements."""
def LogicalAnd(x: _Input, y: _Input) -> Tensor:
    """True where both bool tensors are true."""
def LogicalNot(x: _Input) -> Tensor:
    """Negates a bool tensor."""
def LogicalOr(x: _Input, y: _Input) -> Tensor:
    """True where at least one of two bool tensors is true."""
def Logit(x: _Input, eps: float = ...) -> Tensor:
    """`log(z / (1 - z))`, where `z` is `x` clamped to `[eps, 1 - eps]`."""
def LpNorm(x: _Input, axis: _Attribute, p: _Attribute = ..., keep_dims: bool = ..., epsilon: float = ...) -> Tensor:
    """The `p`-norm of floats over some axes, or `epsilon` if that is larger."""
def Lstsq(a: _Input, b: _Input, rtol: _Attribute = ...) -> Tensor:
    """`Pinv(a) · b`: for each column of `b`, the shortest of the solutions with the least squared error."""
def Lu(x: _Input, output_idx_type: _Attribute = ...) -> tuple[Tensor, Tensor]:
    """Gaussian elimination of each `[m, n]` matrix of floats: row `p[i]` of `x` is row `i` of `l · u`."""
def Lyapunov(a: _Input, c: _Input) -> Tensor:
    """The `y` with `s · y + y · s = c`, where `s` is the symmetric part of `a`, and is positive definite."""
def MSELossExt(input: _Input, target: _Input, reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `(input - target)²`. The operands broadcast."""
def Magnitude(x: _Input, axis: _Attribute, least: float = ..., rounded: bool = ...) -> Tensor:
    """A unit for floats: their largest absolute value over some axes, which keep extent 1, and 1 in place of 0."""
def MakeCOOTensor(indices: _Input, values: _Input, dense_shape: _Attribute) -> Tensor:
    """A COO tensor: zeros of `dense_shape`, with `values[j]` added at the coordinates `indices[j]`."""
def MakeCSRTensor(indptr: _Input, indices: _Input, values: _Input, dense_shape: _Attribute) -> Tensor:
    """A CSR tensor. The entries `j` from `indptr[i]` to before `indptr[i + 1]` add `values[j]` at `[i, indices[j]]`."""
def MakeRowTensor(indices: _Input, values: _Input, dense_shape: _Attribute) -> Tensor:
    """A row-sparse tensor: zeros of `dense_shape`, with the floats `values[j]` added to row `indices[j]`."""
def MaskedFill(x: _Input, mask: _Input, value: _Input) -> Tensor:
    """`value`, of rank 0, where `mask` is true, and `x` elsewhere. `x` and `mask` broadcast against each other."""
def MaskedScatter(x: _Input, mask: _Input, source: _Input) -> Tensor:
    """`x` with the entries where `mask`, broadcast to it, is true replaced by the first elements of `source`."""
def MaskedScatterGrad(dy: _Input, mask: _Input, shape: _Attribute) -> Tensor:
    """The gradient of the source of `MaskedScatter`: the entries of `dy` where `mask` is true, and then zeros."""
def MaskedSelect(x: _Input, mask: _Input) -> Tensor:
    """The vector of the entries of `x` where `mask` is true, in row-major order, after both are broadcast together."""
def MatMul(x: _Input, w: _Input, transpose_a: bool = ..., transpose_b: bool = ...) -> Tensor:
    """The product of two matrices of floats, each of rank 2. In Rust, `x.matmul(w)` also takes vectors and stacks."""
def MatrixBandPart(x: _Input, lower: _Attribute, upper: _Attribute) -> Tensor:
    """The main diagonal of each matrix in the last two axes and its neighbours, with zeros outside them."""
def MatrixCofactors(x: _Input) -> Tensor:
    """The cofactors of each square matrix of floats in the last two axes: the gradient of its determinant."""
def MatrixCofactorsGrad(x: _Input, dy: _Input, directions: Sequence[_Input]) -> Tensor:
    """The derivative of the cofactors of `x` along `dy`, and then along each of `directions`. All have one shape."""
def MatrixDeterminant(x: _Input) -> Tensor:
    """The determinant of each square matrix of floats in the last two axes."""
def MatrixDiag(x: _Input, k: _Attribute = ...) -> Tensor:
    """For each vector of floats or integers along the last axis, the smallest square matrix that has it on one diagonal and zeros elsewhere."""
def MatrixExp(x: _Input) -> Tensor:
    """`I + x + x²/2! + ...` for each square matrix of floats in the last two axes."""
def MatrixInverse(x: _Input, adjoint: bool = ...) -> Tensor:
    """The inverse of each square matrix of floats in the last two axes."""
def MatrixPower(x: _Input, n: _Attribute) -> Tensor:
    """Each square matrix of floats in the last two axes to a whole power, by repeated squaring."""
def MatrixSetDiag(x: _Input, diagonal: _Input, k: _Attribute = ...) -> Tensor:
    """Each matrix of floats or integers in the last two axes, with one diagonal replaced by its vector of `diagonal`."""
def MatrixSolve(matrix: _Input, rhs: _Input, adjoint: bool = ...) -> Tensor:
    """Solves `matrix · y = rhs` for floats of shapes `[..., n, n]` and `[..., n, k]` with equal leading axes."""
def MatrixSqrt(x: _Input) -> Tensor:
    """The symmetric positive definite `y` with `y · y = x`, for each matrix of floats in the last two axes."""
def MaxPool(x: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """The maximum of each window of `x [N, C, H, W]`, or NaN if it holds one. Padding never wins."""
def MaxPool3D(x: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., pad_list: _Attribute = ..., ceil_mode: bool = ...) -> Tensor:
    """[`MaxPool`] for volumes `x [N, C, D, H, W]`, with the same choice at ties. `ceil_mode` needs the mode `Pad`."""
def MaxPool3DGrad(x: _Input, dy: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., pad_list: _Attribute = ..., ceil_mode: bool = ...) -> Tensor:
    """The gradient of [`MaxPool3D`]: adds each entry of `dy` to the cell of `x` that wins its window."""
def MaxPool3DGradGrad(x: _Input, values: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ..., pad_list: _Attribute = ..., ceil_mode: bool = ...) -> Tensor:
    """The adjoint of [`MaxPool3DGrad`]: reads `values`, which is shaped like `x`, at the cell that wins each window."""
def MaxPoolGrad(x: _Input, dy: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """The gradient of [`MaxPool`]: adds each entry of `dy` to the cell of `x` that wins its window."""
def MaxPoolGradGrad(x: _Input, values: _Input, kernel_size: _Attribute = ..., strides: _Attribute = ..., pad_mode: _Attribute = ...) -> Tensor:
    """The adjoint of [`MaxPoolGrad`]: reads `values`, which is shaped like `x`, at the cell that wins each window."""
def MaxPoolWithIndices(x: _Input, kernel_size: _Attribute, strides: _Attribute = ..., pads: _Attribute = ..., dilation: _Attribute = ..., ceil_mode: bool = ...) -> tuple[Tensor, Tensor]:
    """The maximum of each window of `x [N, C, ...]` over 1, 2 or 3 axes, and its row-major `i64` position in those axes."""
def MaxUnpool2D(x: _Input, argmax: _Input, output_shape: _Attribute) -> Tensor:
    """Zeros, with each float of `x [N, C, H, W]` in its own plane at the row-major position that `argmax` holds for it."""
def Maximum(x: _Input, y: _Input) -> Tensor:
    """The larger of `x` and `y`, for floats and integers; NaN if either is. At a tie each gets half of the gradient."""
def Median(x: _Input, global_median: bool = ..., axis: _Attribute = ..., keep_dims: bool = ..., ignore_nan: bool = ...) -> tuple[Tensor, Tensor]:
    """The middle float or integer along an axis, or the lower of two, and its `i64` index. That element alone gets the gradient. Where there is a NaN it is the first NaN. An empty axis is refused."""
def Meshgrid(xs: Sequence[_Input], indexing: _Attribute = ...) -> tuple[Tensor, ...]:
    """Each of some vectors of one dtype, repeated along the axes of all the others. Nothing is copied."""
def Minimum(x: _Input, y: _Input) -> Tensor:
    """The smaller of `x` and `y`, for floats and integers; NaN if either is. At a tie each gets half of the gradient."""
def MirrorPad(x: _Input, paddings: _Attribute, mode: _Attribute = ...) -> Tensor:
    """`x` surrounded by its mirror images. A side holds at most one whole image."""
def MirrorPadGrad(dy: _Input, paddings: _Attribute, mode: _Attribute = ...) -> Tensor:
    """The gradient of `MirrorPad`: folds the borders of `dy` back in, and adds them to what they mirror."""
def Mish(x: _Input) -> Tensor:
    """`x * tanh(softplus(x))`."""
def Mod(x: _Input, y: _Input) -> Tensor:
    """`x - trunc(x / y) * y`, which has the sign of `x`, for floats and integers. An integer modulo 0 is 0."""
def Mul(x: _Input, y: _Input) -> Tensor:
    """`x * y`, for floats and integers. The inputs broadcast."""
def MulNoNan(x: _Input, y: _Input) -> Tensor:
    """`x * y`, but 0 where `y` is 0, even if `x` is infinite or NaN. The gradients are those of `x * y` everywhere."""
def MultiMarginLoss(x: _Input, target: _Input, weight: _Input | None = ..., p: _Attribute = ..., margin: float = ..., reduction: _Attribute = ...) -> Tensor:
    """For each row of `x [N, C]` with the class `t` in `target [N]`, `weight[t] / C` times the sum over the other classes `c` of `max(0, margin - x[t] + x[c])^p`. A hinge at exactly 0 passes no gradient."""
def MultilabelMarginLoss(x: _Input, target: _Input, reduction: _Attribute = ...) -> Tensor:
    """For each row of `x [N, C]`, `1 / C` times the sum of `max(0, 1 - x[t] + x[c])` over each label `t` and each class `c` that is no label. A hinge at exactly 0 passes no gradient."""
def Mvlgamma(x: _Input, p: _Attribute) -> Tensor:
    """The logarithm of the multivariate gamma function: `p (p - 1) / 4 log(pi)` plus `Lgamma(x - j / 2)` for each `j < p`."""
def NLLLoss(logits: _Input, labels: _Input, weight: _Input, reduction: _Attribute = ..., ignore_index: _Attribute = ...) -> tuple[Tensor, Tensor]:
    """The loss whose terms are `-weight[label] * logits[row, label]`, for log-probabilities `logits [N, C]`, class numbers `labels [N]` and `weight [C]`. No other logit is read."""
def NLLLossPick(table: _Input, labels: _Input, ignore_index: _Attribute) -> Tensor:
    """The entry of each row of `table [N, C]` that [`NLLLoss`] reads: the one at its label, or 0 if the row is ignored."""
def NLLLossPickGrad(dy: _Input, labels: _Input, ignore_index: _Attribute, classes: _Attribute) -> Tensor:
    """The adjoint of [`NLLLossPick`]: zeros `[N, C]`, with `dy [N]` at the label of each row that is not ignored."""
def NanToNum(x: _Input, nan: _Attribute = ..., posinf: _Attribute = ..., neginf: _Attribute = ...) -> Tensor:
    """Replaces NaN and the infinities, so integers stay as they are. The gradient is 0 where a value was replaced."""
def Nansum(x: _Input, dim: _Attribute = ..., keepdim: bool = ...) -> Tensor:
    """The sum of floats over some axes, in which a NaN counts as 0 and gets a gradient of 0."""
def Ndtr(x: _Input) -> Tensor:
    """The distribution function of the standard normal distribution, accurate in both tails."""
def Ndtri(x: _Input) -> Tensor:
    """The inverse of `Ndtr`. At 0 and 1 it is -inf and +inf, with a derivative of +inf."""
def Neg(x: _Input) -> Tensor:
    """`-x`, for floats and integers."""
def NextAfter(x: _Input, other: _Input) -> Tensor:
    """The float that comes next after `x` in the direction of `other`, or `other` if they are equal."""
def NonZero(x: _Input) -> Tensor:
    """The `i64` coordinates, `[count, rank]`, of the elements of `x` that are not 0 or false, in row-major order."""
def NotEqual(x: _Input, y: _Input) -> Tensor:
    """Whether `x != y`, for floats and integers. It is true where either is NaN."""
def OneHot(indices: _Input, on_value: _Input, off_value: _Input, depth: _Attribute, axis: _Attribute = ...) -> Tensor:
    """`indices` with a new axis that holds `on_value` at each index and `off_value` elsewhere. Both have rank 0."""
def OnesLike(x: _Input) -> Tensor:
    """Ones with the dtype and shape of `x`, whatever it holds."""
def OrderStatistics(x: _Input, places: _Input) -> Tensor:
    """For each row of `x` along the last axis, the `i64` positions of the elements that a stable sort would put at the `places` in that row of the second input."""
def OtherProducts(x: _Input) -> Tensor:
    """For each element of a matrix of floats, the product of the others in its row: the slope of [`ReduceProd`]."""
def PReLU(x: _Input, weight: _Input) -> Tensor:
    """`x` for `x > 0`, and `weight[c] * x` otherwise, where `c` is the index along axis 1."""
def Pad(x: _Input, paddings: _Attribute) -> Tensor:
    """`x` surrounded by zeros."""
def ParallelResizeBilinear(x: _Input, ori_image_size: _Attribute, split_size: _Attribute, src_start_w: _Attribute, dst_start_w: _Attribute, align_corners: bool = ..., *, size: _Attribute) -> Tensor:
    """Some columns of what [`ResizeBilinearV2`] makes of a whole image, from the columns `x [N, C, H, w]` of that image."""
def ParallelResizeBilinearGrad(dy: _Input, ori_image_size: _Attribute, input_size: _Attribute, src_start_w: _Attribute, dst_start_w: _Attribute, align_corners: bool = ..., *, size: _Attribute) -> Tensor:
    """The gradient of [`ParallelResizeBilinear`]: spreads each entry of `dy` over the cells that it blends."""
def PathCosts(weights: _Input, ends: _Input) -> Tensor:
    """For each of `N` chains, `-log` of the sum over its paths of the exponential of their total weight."""
def PathCostsGrad(dy: _Input, weights: _Input, ends: _Input) -> Tensor:
    """The gradient of `PathCosts`: `-dy` times the share of the paths that make each move."""
def Pdist(x: _Input, p: float = ...) -> Tensor:
    """The distances of `Cdist` between the rows `i < j` of `x [..., n, k]`, in row-major order, as `[..., n (n - 1) / 2]`."""
def Pinv(x: _Input, rtol: _Attribute = ...) -> Tensor:
    """The Moore-Penrose pseudoinverse, `[n, m]`, of each `[m, n]` matrix of finite floats in the last two axes."""
def Polar(abs: _Input, angle: _Input) -> Tensor:
    """The complex number `abs * (cos(angle) + i sin(angle))`, for two tensors of `f32` or of `f64`, which broadcast."""
def Polygamma(x: _Input, order: _Attribute) -> Tensor:
    """A derivative of [`Digamma`]. At a negative integer it is +inf for an odd order, and NaN for an even one."""
def Pow(x: _Input, y: _Input) -> Tensor:
    """`x^y` with `0^0 = 1`, for floats and integers. A negative float needs a whole `y`, or gives NaN."""
def Print(x: _Input, label: _Attribute, enabled: bool = ...) -> Tensor:
    """Writes `x` to standard error, and returns it. The backward pass writes its gradient."""
def Qr(x: _Input, full_matrices: bool = ...) -> tuple[Tensor, Tensor]:
    """`x = q · r` for each `[m, n]` matrix of finite floats in the last two axes."""
def Quantile(x: _Input, q: _Input, dim: _Attribute = ..., keep_dims: bool = ..., interpolation: _Attribute = ..., ignore_nan: bool = ...) -> Tensor:
    """The quantiles `q`, from 0 to 1, of `n` floats: the sorted elements at the places `q (n - 1)`."""
def RFFT(x: _Input, n: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """The first `n / 2 + 1` entries of the `FFT` of an `x` of `f32` or `f64`. The others are their conjugates."""
def RFFTN(x: _Input, s: _Attribute = ..., dim: _Attribute = ..., norm: _Attribute = ...) -> Tensor:
    """`RFFT` along the axis that is listed last, and then `FFT` along the others."""
def RNNTLoss(acts: _Input, labels: _Input, input_lengths: _Input, label_lengths: _Input, blank_label: _Attribute = ...) -> Tensor:
    """The transducer loss: for each sequence, `-log` of the sum over the paths through its grid of logits."""
def ROIAlign(features: _Input, rois: _Input, pooled_height: _Attribute, pooled_width: _Attribute, spatial_scale: float = ..., sample_num: _Attribute = ..., aligned: bool = ...) -> Tensor:
    """Pools the boxes `rois [K, 5]` of `features [N, C, H, W]` into `[K, C, pooled_height, pooled_width]`."""
def RaggedTensorToSparse(rt_nested_splits: Sequence[_Input], rt_dense_values: _Input) -> tuple[Tensor, Tensor, Tensor]:
    """The `i64` coordinates, the flat values and the `i64` bounding shape of a ragged tensor: the parts of a COO tensor."""
def RandomNormal(key: _Input, dtype: _Attribute, shape: _Attribute) -> Tensor:
    """Independent normal numbers with mean 0 and variance 1, that `key` decides."""
def RandomPermutation(key: _Input, length: _Attribute) -> Tensor:
    """The `i64` numbers from 0 to `length - 1`, in an order that `key` decides. All orders are equally likely."""
def RandomUniform(key: _Input, dtype: _Attribute, shape: _Attribute) -> Tensor:
    """Independent numbers, uniform from 0 up to but not including 1, that `key` decides."""
def ReLU(x: _Input) -> Tensor:
    """`max(x, 0)`, for floats and integers. The gradient at 0 is 0."""
def ReLU6(x: _Input) -> Tensor:
    """`min(max(x, 0), 6)`. The gradient at 0 and at 6 is 0."""
def Real(x: _Input) -> Tensor:
    """The real part, in the real dtype. A real float is returned as it is. The Rust type is `RealPart`."""
def RealDiv(x: _Input, y: _Input) -> Tensor:
    """`x / y` for floats, the same as [`Div`]."""
def RealFourier(x: _Input, scale: _Attribute) -> Tensor:
    """`scale` times the `RFFT` along the last axis: the kernel of the transforms of real signals."""
def Reciprocal(x: _Input) -> Tensor:
    """`1 / x`. At +0 it is +inf, with a derivative of -inf."""
def Recurrence(gates: _Input, w: _Input, hidden: _Input, memory: _Input, cell: _Attribute) -> tuple[Tensor, Tensor, Tensor]:
    """The hidden `states [T, N, H]` of an `LSTM` or a `GRU`, from what their inputs add to the `gates`, for one step or more."""
def RecurrenceGrad(dstates: _Input, dlast_memory: _Input, states: _Input, saved: _Input, w: _Input, hidden: _Input, memory: _Input, dsaved: _Input | None = ..., *, cell: _Attribute) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients that `Recurrence` sends to its inputs but for `w`."""
def ReduceAll(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """Whether every bool is true over some axes, as it is over no elements."""
def ReduceAny(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """Whether some bool is true over some axes, which none is over no elements."""
def ReduceMax(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """The largest of floats or integers over some axes, none of them empty. It is NaN if any element is."""
def ReduceMean(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """The mean of floats over some axes. The mean of no elements is NaN, and its derivative 0."""
def ReduceMin(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """The smallest of floats or integers over some axes, none of them empty. It is NaN if any element is."""
def ReduceProd(x: _Input, axis: _Attribute = ..., keep_dims: bool = ...) -> Tensor:
    """The product of floats or integers over some axes, in the dtype of `x`. The product of no elements is 1."""
def ReduceScatter(x: _Input, op: _Attribute = ..., group: _Attribute = ...) -> Tensor:
    """Combines the `x` of all ranks as `AllReduce` does, cuts the result along axis 0 into a block for each rank, and gives each its own. The number of ranks must divide the extent of that axis."""
def ReduceStd(x: _Input, axis: _Attribute = ..., unbiased: bool = ..., keep_dims: bool = ...) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean of floats over some axes. No gradient flows through a deviation of 0."""
def ReduceSum(x: _Input, axis: _Attribute = ..., keep_dims: bool = ..., skip_mode: bool = ...) -> Tensor:
    """The sum of floats or integers over some axes, in the dtype of `x`. The sum of no elements is 0."""
def ReluGrad(dy: _Input, x: _Input) -> Tensor:
    """0 where `x <= 0`, and `dy` elsewhere: the gradient of [`ReLU`], from its input or its output."""
def Renorm(x: _Input, p: _Attribute, dim: _Attribute, maxnorm: _Attribute) -> Tensor:
    """`x` with each slice along an axis whose `p`-norm is above `maxnorm` multiplied by `maxnorm / (norm + 1e-7)`."""
def RepeatInterleaveInt(x: _Input, repeats: _Attribute, dim: _Attribute = ..., output_size: _Attribute = ...) -> Tensor:
    """Each slice of `x` along an axis, the same number of times in a row."""
def RepeatInterleaveTensor(x: _Input, repeats: _Input, dim: _Attribute = ..., output_size: _Attribute = ...) -> Tensor:
    """Each slice of `x` along an axis, as many times in a row as the integer vector `repeats` says."""
def RepeatedPositions(repeats: _Input, extent: _Attribute, output_size: _Attribute) -> Tensor:
    """The `i64` positions from 0 to `extent - 1`, each as many times in a row as the integer vector `repeats` says."""
def Require(x: _Input, holds: _Input, cause: _Attribute) -> Tensor:
    """`x` itself, or an error unless all the bools in `holds` are true."""
def Resample(x: _Input, size: _Attribute, mode: _Attribute, align_corners: _Attribute, antialias: _Attribute, adjoint: _Attribute) -> Tensor:
    """The map of `Resize` or of an adaptive mean over the last one to three axes, or its adjoint."""
def Reshape(x: _Input, shape: _Attribute) -> Tensor:
    """The elements of `x`, in row-major order, under a new shape."""
def Resize(x: _Input, size: _Attribute, mode: _Attribute = ..., align_corners: bool = ..., antialias: bool = ...) -> Tensor:
    """Resamples the 1, 2 or 3 spatial axes of the floats `x [N, C, ...]`, as PyTorch's `interpolate` does."""
def ResizeBilinearGrad(dy: _Input, align_corners: bool = ..., half_pixel_centers: bool = ..., *, input_size: _Attribute) -> Tensor:
    """The gradient of [`ResizeBilinearV2`]: spreads each entry of `dy` over the cells that it blends."""
def ResizeBilinearV2(x: _Input, align_corners: bool = ..., half_pixel_centers: bool = ..., *, size: _Attribute) -> Tensor:
    """Resizes `x [N, C, H, W]` by linear interpolation along both axes, without antialiasing. Row `i` of `OH` lies at `i H / OH`, clamped to the image, and columns likewise."""
def ResizeNearestNeighbor(x: _Input, size: _Attribute, align_corners: bool = ..., half_pixel_centers: bool = ...) -> Tensor:
    """Resizes `x [N, C, H, W]`, of any dtype, by copying cells. Row `i` of `OH` is row `floor(i H / OH)`, and columns likewise."""
def ResizeNearestNeighborGrad(dy: _Input, input_size: _Attribute, align_corners: bool = ..., half_pixel_centers: bool = ...) -> Tensor:
    """The gradient of [`ResizeNearestNeighbor`]: adds each entry of `dy` to the cell that it was copied from."""
def ReverseSequence(x: _Input, seq_lengths: _Input, seq_dim: _Attribute, batch_dim: _Attribute = ...) -> Tensor:
    """`x`, of any dtype, with the first `seq_lengths[i]` entries of each sequence `i` in reverse order."""
def ReverseV2(x: _Input, axis: _Attribute) -> Tensor:
    """`x` backwards along some axes, without a copy."""
def RightShift(x: _Input, y: _Input) -> Tensor:
    """The bits of the integers `x` moved `y` places down, with the sign behind them. A negative `y` moves them all out."""
def RmsNorm(x: _Input, gamma: _Input, epsilon: float = ...) -> tuple[Tensor, Tensor]:
    """`x * rstd * gamma`, where `rstd = 1 / sqrt(mean(x²) + epsilon)` over the last axes of `x`, those that `gamma` has."""
def RmsNormGrad(dy: _Input, x: _Input, gamma: _Input, epsilon: float = ...) -> tuple[Tensor, Tensor]:
    """The gradients that [`RmsNorm`] sends to its inputs when `dy` is that of `y`. It works out `rstd` anew."""
def Roll(x: _Input, shifts: _Attribute, dims: _Attribute = ...) -> Tensor:
    """Moves the elements of `x` towards higher positions; those that fall off the end come back at the start."""
def RotaryPositionEmbedding(x: _Input, cos: _Input, sin: _Input, mode: _Attribute = ...) -> Tensor:
    """`x cos + r sin`, where `r` has `(-x[j], x[i])` for each pair `(i, j)` of the last axis, whose extent is even."""
def Round(x: _Input, decimals: _Attribute = ...) -> Tensor:
    """Rounds to a number of decimal places; a tie goes to the even digit. The gradient is zero, also at the jumps."""
def RowTensorAdd(x: _Input, y: _Input) -> Tensor:
    """The sum of two tensors of one dtype and shape, at least one of them row-sparse. With a dense one it is dense."""
def RowTensorGetIndices(x: _Input, distinct: bool = ...) -> Tensor:
    """The `i64` row of each entry of a row-sparse tensor, or -1 for an entry that adds to none."""
def RowTensorGetValues(x: _Input) -> Tensor:
    """The values of a row-sparse tensor, with a slice for each entry."""
def RowTensorToDense(x: _Input) -> Tensor:
    """The dense tensor that a row-sparse one stands for."""
def Rsqrt(x: _Input) -> Tensor:
    """`1 / sqrt(x)`. At 0 it is +inf, with a derivative of -inf."""
def SampledMatmul(indices: _Input, a: _Input, b: _Input) -> Tensor:
    """Some entries of the product of `a` and the transpose of `b`: for each pair `[i, j]` in `indices`, the dot product of row `i` of `a` and row `j` of `b`."""
def ScalarLike(x: _Input, value: _Attribute) -> Tensor:
    """A constant of rank 0 with the dtype of `x`. A plain number becomes this where that dtype is not known yet."""
def ScatterAddWithAxis(x: _Input, indices: _Input, updates: _Input, axis: _Attribute = ...) -> Tensor:
    """`x` with each element of `updates` added where `GatherD` would read it. A negative index counts from the end."""
def ScatterElementsWinners(indices: _Input, shape: _Attribute, axis: _Attribute) -> Tensor:
    """For each of the `indices` of `TensorScatterElements`, whether no later one names the same place."""
def ScatterExtremes(x: _Input, indices: _Input, updates: _Input, axis: _Attribute, largest: _Attribute) -> Tensor:
    """`x` with each element of `updates` put where `GatherD` would read it, if it is larger, or else if it is smaller."""
def ScatterNd(indices: _Input, updates: _Input, shape: _Attribute) -> Tensor:
    """Zeros, with `updates` added where `GatherNd` would read them. `indices` has rank 2 or more."""
def ScatterNdWinners(indices: _Input, shape: _Attribute) -> Tensor:
    """For each list of coordinates in `indices`, whether no later one is the same, so that its update stays."""
def ScatterReduce(x: _Input, index: _Input, src: _Input, dim: _Attribute, reduce: _Attribute, include_self: bool = ...) -> Tensor:
    """`x` with each entry of `src` reduced into the place that `GatherD` would read for its entry of `index`."""
def SeLU(x: _Input) -> Tensor:
    """The self-normalising unit: 1.0507009873554805 times [`Elu`] with an `alpha` of 1.6732632423543772."""
def SearchSorted(sorted_sequence: _Input, values: _Input, dtype: _Attribute = ..., right: bool = ...) -> Tensor:
    """For each of the `values`, the number of elements before it in an ascending row of `sorted_sequence`."""
def SegmentMax(x: _Input, segment_ids: _Input) -> Tensor:
    """As `SegmentSum`, with the largest element. An empty segment gives 0, and ties share the gradient evenly."""
def SegmentMean(x: _Input, segment_ids: _Input) -> Tensor:
    """As `SegmentSum`, with the mean of floats. An empty segment gives 0."""
def SegmentMin(x: _Input, segment_ids: _Input) -> Tensor:
    """As `SegmentSum`, with the smallest element. An empty segment gives 0, and ties share the gradient evenly."""
def SegmentProdOfOthers(x: _Input, segment_ids: _Input, direction: _Input | None = ..., *, more: Sequence[_Input], num_segments: _Attribute) -> Tensor:
    """For each element of `x`, the product of the others in its segment, or 0 if its id is negative. Nothing is divided."""
def SegmentSum(x: _Input, segment_ids: _Input) -> Tensor:
    """For each number up to the last of the `segment_ids`, the sum of the slices of `x` with that id, or 0."""
def Select(condition: _Input, x: _Input, y: _Input) -> Tensor:
    """`x` where `condition` is true, and `y` elsewhere. The side not chosen has no effect, even if it is NaN, and gets a gradient of 0."""
def ShardRows(indices: _Input, offset: _Attribute, rows: _Attribute) -> Tensor:
    """The `i64` row `index - offset` that `EmbeddingLookup` reads for each of the `indices`, or -1 where it reads none."""
def SiLU(x: _Input) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
def SiLUGrad(dy: _Input, x: _Input) -> Tensor:
    """`dy` times the derivative of [`SiLU`] at `x`."""
def Sigmoid(x: _Input) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
def SigmoidCrossEntropyWithLogits(logits: _Input, label: _Input) -> Tensor:
    """`(1 - label) * softplus(logits) + label * softplus(-logits)` for operands of one shape, without overflow."""
def SigmoidGrad(y: _Input, dy: _Input) -> Tensor:
    """`dy * y * (1 - y)`: the gradient of [`Sigmoid`], from its output `y`."""
def Sign(x: _Input) -> Tensor:
    """-1, 0 or 1 in the dtype of `x`, for floats and integers; NaN gives 0. The gradient is zero, also at the jump."""
def Sin(x: _Input) -> Tensor:
    """The sine of an angle in radians."""
def Sinc(x: _Input) -> Tensor:
    """`sin(pi x) / (pi x)`, and 1 at 0, where it is smooth. Its derivatives are accurate close to 0 as well."""
def SincDerivative(x: _Input, order: _Attribute) -> Tensor:
    """A derivative of [`Sinc`]."""
def Sinh(x: _Input) -> Tensor:
    """The hyperbolic sine."""
def Slice(x: _Input, begin: _Attribute, size: _Attribute) -> Tensor:
    """A block of `x`, without a copy. It must lie inside `x`."""
def SmoothL1Loss(prediction: _Input, target: _Input, beta: float = ..., reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `e² / (2 beta)` where `abs(e) < beta`, and `abs(e) - beta / 2` elsewhere, for `e = prediction - target`. The operands have one shape. At `abs(e) = beta` the second derivative is 0."""
def SoftMarginLoss(input: _Input, target: _Input, reduction: _Attribute = ...) -> Tensor:
    """The loss whose terms are `log(1 + exp(-target * input))`, without overflow. The operands have one shape, and `target` is usually 1 or -1."""
def SoftShrink(x: _Input, lambd: float = ...) -> Tensor:
    """0 where `abs(x) <= lambd`, and `x - lambd * sign(x)` elsewhere. The gradient at `±lambd` is 0."""
def Softmax(x: _Input, axis: _Attribute = ...) -> Tensor:
    """`exp(x) / sum(exp(x))` along one axis, without overflow."""
def SoftmaxCrossEntropyWithLogits(logits: _Input, labels: _Input) -> tuple[Tensor, Tensor]:
    """For `logits` and `labels`, both `[N, C]`: the loss `-sum(labels * log_softmax(logits))` of each row, and `dlogits`, which is `softmax(logits) - labels`."""
def SoftmaxGrad(y: _Input, dy: _Input, axis: _Attribute = ...) -> Tensor:
    """`y * (dy - sum(y * dy))` along one axis: the gradient of [`Softmax`], from its output `y`."""
def Softplus(x: _Input) -> Tensor:
    """`log(1 + exp(x))`, without overflow, and with no switch to `x` above a threshold."""
def Softsign(x: _Input) -> Tensor:
    """`x / (1 + abs(x))`. The derivative at 0 is 1."""
def SolveTriangular(a: _Input, b: _Input, trans: _Attribute = ..., lower: bool = ..., unit_diagonal: bool = ...) -> Tensor:
    """Solves `t · y = b` for floats, where `t` is one triangle of `a`, which has shape `[..., n, n]`."""
def Sort(x: _Input, axis: _Attribute = ..., descending: bool = ...) -> tuple[Tensor, Tensor]:
    """Floats or integers sorted along an axis, and the `i32` index that each came from. NaN counts as the largest."""
def SpaceToDepth(x: _Input, block_size: _Attribute) -> Tensor:
    """Undoes `DepthToSpace`: shape `[N, C, H·b, W·b]` becomes `[N, b·b·C, H, W]`."""
def SparseAdd(x1_indices: _Input, x1_values: _Input, x2_indices: _Input, x2_values: _Input, x1_shape: _Attribute, x2_shape: _Attribute, thresh: _Attribute) -> tuple[Tensor, Tensor, Tensor]:
    """The sum of two sparse matrices of one shape, whose `i64` coordinates are distinct and in row-major order."""
def SparseDenseCwiseDiv(x1_indices: _Input, x1_values: _Input, x2: _Input, x1_shape: _Attribute) -> Tensor:
    """As `SparseDenseCwiseMul`, with each value divided by the element of `x2`."""
def SparseDenseCwiseMul(x1_indices: _Input, x1_values: _Input, x2: _Input, x1_shape: _Attribute) -> Tensor:
    """The values of a sparse tensor, each times the element of the dense `x2` at its coordinates."""
def SparseGatherV2(x: _Input, indices: _Input, axis: _Attribute) -> Tensor:
    """`Gather` without batch axes, for indices from 0 to the extent - 1. On the first axis its gradient is row-sparse."""
def SparseRanks(indices: _Input, shape: _Attribute) -> Tensor:
    """For each of the coordinates `indices`, the `i64` place that `SparseReorder` moves it to."""
def SparseReorder(indices: _Input, values: _Input, shape: _Attribute) -> tuple[Tensor, Tensor]:
    """The entries of a sparse tensor, sorted into row-major order. `indices` is `i64`, of shape `[count, rank]`."""
def SparseSearch(indices: _Input, table: _Input) -> Tensor:
    """For each row and column in `indices`, the `i64` place of the same pair in `table`, or -1 if it is not there."""
def SparseSegmentMean(x: _Input, indices: _Input, segment_ids: _Input) -> Tensor:
    """`SparseSegmentSum` with each sum divided by its number of terms."""
def SparseSegmentMeanWithNumSegments(x: _Input, indices: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """`SparseSegmentMean` with a stated number of segments."""
def SparseSegmentSqrtN(x: _Input, indices: _Input, segment_ids: _Input) -> Tensor:
    """`SparseSegmentSum` with each sum divided by the square root of its number of terms."""
def SparseSegmentSqrtNWithNumSegments(x: _Input, indices: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """`SparseSegmentSqrtN` with a stated number of segments. The sorted ids may skip values, whose rows are zeros."""
def SparseSegmentSum(x: _Input, indices: _Input, segment_ids: _Input) -> Tensor:
    """For each segment `i`, the sum of the rows `x[indices[j]]` with `segment_ids[j] == i`."""
def SparseSegmentSumGrad(dy: _Input, indices: _Input, segment_ids: _Input, rows: _Attribute) -> Tensor:
    """The gradient of `SparseSegmentSum`: zeros, with row `segment_ids[j]` of `dy` added to row `indices[j]` for each `j`."""
def SparseSegmentSumWithNumSegments(x: _Input, indices: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """`SparseSegmentSum` with a stated number of segments. The sorted ids may skip values, whose rows are zeros."""
def SparseSoftmaxCrossEntropyWithLogits(logits: _Input, labels: _Input, is_grad: bool = ...) -> Tensor:
    """The mean over the rows of `logsumexp(logits[row]) - logits[row, label]`, for `logits [N, C]` and class numbers `labels [N]`. Nothing overflows, and a logit of -inf has probability 0."""
def SparseTensorDenseMatmul(indices: _Input, values: _Input, dense: _Input, sparse_shape: _Attribute, adjoint_st: bool = ..., adjoint_dt: bool = ...) -> Tensor:
    """The product of the sparse matrix with `values[j]` at `indices[j]` and the matrix `dense`."""
def SparseToDense(indices: _Input, values: _Input, sparse_shape: _Attribute) -> Tensor:
    """Zeros, with `values[j]` at the coordinates `indices[j]`, which come in any order and must be inside the shape."""
def Split(x: _Input, axis: _Attribute = ..., output_num: _Attribute = ...) -> tuple[Tensor, ...]:
    """Cuts `x` along an axis into parts of equal extent, without a copy."""
def SplitKey(key: _Input, count: _Attribute) -> tuple[Tensor, ...]:
    """New random keys, whose draws are independent of each other's and of those of `key`."""
def SplitV(x: _Input, size_splits: _Attribute, split_dim: _Attribute, num_split: _Attribute) -> tuple[Tensor, ...]:
    """Cuts `x` along an axis into parts of the given extents."""
def Sqrt(x: _Input) -> Tensor:
    """The square root. Its derivative at 0 is +inf."""
def Square(x: _Input) -> Tensor:
    """`x * x`, for floats and integers."""
def SquaredDifference(x: _Input, y: _Input) -> Tensor:
    """`(x - y)^2`, for floats and integers."""
def Squeeze(x: _Input, axis: _Attribute = ...) -> Tensor:
    """`x` without some of its axes of extent 1."""
def Stack(xs: Sequence[_Input], axis: _Attribute = ...) -> Tensor:
    """Joins one or more tensors of the same shape along a new axis."""
def StopGradient(x: _Input) -> Tensor:
    """`x` as a constant: derivatives of every order through it are zero."""
def StridedSlice(x: _Input, begin: _Attribute, end: _Attribute, strides: _Attribute, begin_mask: _Attribute = ..., end_mask: _Attribute = ..., ellipsis_mask: _Attribute = ..., new_axis_mask: _Attribute = ..., shrink_axis_mask: _Attribute = ...) -> Tensor:
    """What Python's `x[begin[0]:end[0]:strides[0], ...]` gives, without a copy."""
def StridedSliceGrad(dy: _Input, shape: _Attribute, begin: _Attribute, strides: _Attribute) -> Tensor:
    """The gradient of `StridedSlice`: zeros, with the elements of `dy` spread evenly along each axis."""
def Sub(x: _Input, y: _Input) -> Tensor:
    """`x - y`, for floats and integers. The inputs broadcast."""
def SumOfFour(a: _Input, b: _Input, c: _Input, d: _Input, factor: float = ...) -> Tensor:
    """`(a + b + c + d) * factor`, worked out in `f64`."""
def Svd(x: _Input, full_matrices: bool = ..., compute_uv: bool = ...) -> tuple[Tensor, Tensor, Tensor]:
    """`x = u · diag(s) · vᵀ` for each `[m, n]` matrix of finite floats in the last two axes."""
def Swiglu(x: _Input, dim: _Attribute = ...) -> Tensor:
    """`a * sigmoid(a) * b`, where `a` and `b` are the first and the second half of `x` along an axis."""
def Take(x: _Input, index: _Input) -> Tensor:
    """The elements of `x`, of any dtype, at the row-major positions in `index`, whose shape the result has."""
def Tan(x: _Input) -> Tensor:
    """The tangent of an angle in radians."""
def Tanh(x: _Input) -> Tensor:
    """The hyperbolic tangent."""
def TanhGrad(y: _Input, dy: _Input) -> Tensor:
    """`dy * (1 - y^2)`: the gradient of [`Tanh`], from its output `y`."""
def TensorScatterAdd(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """`x` with `updates` added where `GatherNd` would read them. `indices` has rank 2 or more, and may repeat."""
def TensorScatterDiv(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """As `TensorScatterAdd`, with each float divided by the product of its updates."""
def TensorScatterElements(x: _Input, indices: _Input, updates: _Input, axis: _Attribute = ..., reduction: _Attribute = ...) -> Tensor:
    """`x` with each element of `updates` put where `GatherD` would read it. Indices lie from 0 to the extent - 1."""
def TensorScatterMax(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """As `TensorScatterAdd`, with the largest of an element and its updates. Ties share the gradient evenly."""
def TensorScatterMin(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """As `TensorScatterAdd`, with the smallest of an element and its updates. Ties share the gradient evenly."""
def TensorScatterMul(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """As `TensorScatterAdd`, with the product of an element and its updates. Derivatives are exact at zeros."""
def TensorScatterSub(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """`x` with `updates` subtracted where `GatherNd` would read them. `indices` has rank 2 or more, and may repeat."""
def TensorScatterUpdate(x: _Input, indices: _Input, updates: _Input) -> Tensor:
    """`x` with `updates` in the places where `GatherNd` would read them. `indices` has rank 2 or more."""
def Threshold(x: _Input, threshold: _Attribute, value: _Attribute) -> Tensor:
    """`value` where `x <= threshold`, and `x` elsewhere, so NaN stays. The gradient is 0 where `value` is taken."""
def Tile(x: _Input, dims: _Attribute) -> Tensor:
    """Copies of the whole of `x`, side by side along each axis."""
def ToDense(x: _Input) -> Tensor:
    """The dense tensor that a row-sparse, CSR or COO tensor stands for, in which entries at one place add up. A dense tensor is itself."""
def TopK(x: _Input, k: _Attribute, sorted: bool = ...) -> tuple[Tensor, Tensor]:
    """The `k` largest floats or integers along the last axis, in descending order, and their `i32` indices."""
def Trace(x: _Input) -> Tensor:
    """The sum of the main diagonal of a matrix of floats or integers, which has rank 2 and need not be square."""
def Transpose(x: _Input, dims: _Attribute) -> Tensor:
    """Permutes the axes of `x`, without a copy."""
def TridiagonalSolve(diagonals: _Input, rhs: _Input, partial_pivoting: bool = ...) -> Tensor:
    """Solves `t · y = rhs` for floats in linear time, where `rhs` is `[..., n, k]` and `diagonals` is `[..., 3, n]`."""
def Tril(x: _Input, diagonal: _Attribute = ...) -> Tensor:
    """The lower triangle of each matrix in the last two axes, with zeros above it."""
def Triu(x: _Input, diagonal: _Attribute = ...) -> Tensor:
    """The upper triangle of each matrix in the last two axes, with zeros below it."""
def Trunc(x: _Input) -> Tensor:
    """Rounds a float toward zero, and keeps an integer. The gradient is zero, also at the jumps."""
def TryCholesky(x: _Input) -> tuple[Tensor, Tensor]:
    """The lower factor of `Cholesky`, and for each matrix whether it is positive definite."""
def Unique(x: _Input) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct floats or integers of `x` in ascending order, the `i64` place among them of each element, and how often each occurs. Each NaN is distinct."""
def UnsortedSegmentMax(x: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """As `UnsortedSegmentSum`, with the largest element, or NaN if there is one. An empty segment gives the lowest finite value."""
def UnsortedSegmentMin(x: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """As `UnsortedSegmentSum`, with the smallest element, or NaN if there is one. An empty segment gives the highest finite value."""
def UnsortedSegmentProd(x: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """As `UnsortedSegmentSum`, with the product. An empty segment gives 1."""
def UnsortedSegmentSum(x: _Input, segment_ids: _Input, num_segments: _Attribute) -> Tensor:
    """For each segment, the sum of the slices of `x` with its id, or 0 if there are none."""
def UnsortedSegmentSumGrad(dy: _Input, segment_ids: _Input) -> Tensor:
    """The gradient of `UnsortedSegmentSum`: for each id, that slice of `dy` along the first axis, or zeros if the id is negative."""
def Unstack(x: _Input, axis: _Attribute = ..., num: _Attribute = ...) -> tuple[Tensor, ...]:
    """The slices of `x` along an axis, each without that axis and without a copy."""
def UpdateState(monad: _Input, after: Sequence[_Input]) -> Tensor:
    """A monad that is ordered after `monad` and each of `after`. Nothing flows back through it."""
def ValuesInPatternOf(x: _Input, pattern: _Input) -> Tensor:
    """The values of a CSR or COO tensor `x`, which must have the pattern of `pattern`. Any other `x` is itself."""
def Var(x: _Input, dim: _Attribute = ..., correction: _Attribute = ..., keepdim: bool = ...) -> Tensor:
    """The sum of the squared distances of `n` floats from their mean, over `max(0, n - correction)`."""
def VolumeSamples(x: _Input, grid: _Input, interpolation_mode: _Attribute, padding_mode: _Attribute, align_corners: _Attribute, derivative: _Attribute, adjoint: _Attribute) -> Tensor:
    """The samples of `GridSampler3D`, a derivative of each by its own point, or the adjoint of either in the volumes."""
def Wave(size: _Input, wave: _Input, keeps_infinity: _Attribute) -> Tensor:
    """`size * wave` for a cosine or a sine, as a part of a complex function needs it: 0 times anything is 0."""
def WithPatternOf(values: _Input, pattern: _Input) -> Tensor:
    """The CSR or COO tensor with the pattern and dtype of `pattern` and these values. With any other `pattern`, it is `values`."""
def Xdivy(x: _Input, y: _Input) -> Tensor:
    """`x / y`, but 0 where both are 0. The gradients are 0 there too."""
def Xlogy(x: _Input, y: _Input) -> Tensor:
    """`x * log(y)`, but 0 where `x` is 0, unless `y` is NaN. Where both are 0, so are the gradients."""
def ZerosLike(x: _Input) -> Tensor:
    """Zeros with the dtype and shape of `x`, whatever it holds."""
def Zeta(x: _Input, q: _Input) -> Tensor:
    """The sum of `(k + q)^-x` over `k` from 0, for floats `x >= 1` and `q > 0`. It is +inf at `x = 1`."""
def ZetaDerivative(x: _Input, q: _Input, order: _Attribute) -> Tensor:
    """`Zeta` of inputs of one shape, or a derivative by `x`."""
def _MirrorOperator(x: _Input, group: _Attribute = ..., dev_num: _Attribute = ..., mean_flag: bool = ...) -> Tensor:
    """`x` itself, as a weight of which every rank holds a copy: its gradient is the sum of all ranks' `dout`."""
