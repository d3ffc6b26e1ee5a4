//! The names of the first release, which are the root of the crate. These lists are closed: see [`v2`].

use super::v2;

#[doc(hidden)]
pub use v2::{__bindings, __private};
pub use v2::{
    Abstract, Argument, Arity, Attribute, AttributeDeclaration, AttributeValue, Backward, BpropHandle, Builder, DType,
    Declaration, DynPrimitive, Element, Error, ErrorKind, Frozen, Input, InputDeclaration, IntoAttribute, Loss, Many,
    Node, Number, Operand, Outcome, Outputs, Payload, Primitive, Pullback, Real, Resolution, Result, Sample, Shape,
    Source, SourceLocation, SparseFormat, Static, Tape, Target, Tensor, Tree, View, allow, bprop, call_named,
    can_expand, check, checkpoint, declaration, declarations, deny, ensure, error, forward, grad, hessian, hvp,
    jacobian, jit, jvp, ndarray, no_grad, primitive, register_pass, release_memory, resolve, scan, set_threads,
    threads, value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp, with_override, with_target,
};

// These two keep their exact types, from which a caller's `.into()` is inferred.

/// [`v2::cond`] on a tensor.
pub fn cond<R: Tree, A: Outcome<Value = R>, B: Outcome<Value = R>>(
    condition: &Tensor,
    then: impl FnOnce() -> A,
    otherwise: impl FnOnce() -> B,
) -> Result<R> {
    v2::cond(condition, then, otherwise)
}

/// [`v2::while_loop`] whose condition is a tensor.
pub fn while_loop<S: Tree, C: Outcome<Value = Tensor>, O: Outcome<Value = S>>(
    initial: &S,
    goes_on: impl Fn(&S) -> C,
    step: impl Fn(&S) -> O,
) -> Result<S> {
    v2::while_loop(initial, goes_on, step)
}

/// Looking inside: what a rule becomes, what a program runs, where its time goes, and where a NaN comes from.
pub mod inspect {
    pub use super::v2::inspect::{
        Drawing, Expansion, Operation, Profile, ProfileEntry, RuleQuery, Stage, Variable, detect_anomalies, draw,
        named, profile,
    };
}

/// What a kernel works with.
pub mod kernel {
    pub use super::v2::kernel::{In, Indices, Out, Residual, ResidualSlot, Unfilled, parallel, vectorize};
}

/// Limits that turn a runaway program into an error.
pub mod limits {
    pub use super::v2::limits::{call_depth, set_call_depth, set_tensor_bytes, tensor_bytes};
}

/// Compiled programs: functions as values, monads, and what the compiler made.
pub mod program {
    pub use super::v2::program::{Value, compilations, io_monad, memory_monad, without_simplification};
}

/// What a training loop needs besides gradients: optimisers over a parameter tree, and safetensors files.
pub mod train {
    #[doc(inline)]
    pub use super::v2::train::{Adam, Sgd};
    #[cfg(feature = "safetensors")]
    #[doc(inline)]
    pub use super::v2::train::{load, save};
}

/// Everything that a model, a primitive or a rule needs: `use bprop::prelude::*;`.
pub mod prelude {
    pub use super::ops::*;
    pub use super::v2::prelude::{
        Abstract, Attribute, Builder, DType, Element, Frozen, In, Indices, Many, Node, Number, Operand, Out, Payload,
        Primitive, Real, Residual, ResidualSlot, Result, Sample, Shape, Tape, Tensor, Tree, Unfilled, View, bprop,
        checkpoint, ensure, error, forward, grad, hessian, hvp, jacobian, jit, jvp, no_grad, primitive, scan,
        value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp,
    };
    pub use super::{cond, while_loop};
}

/// The built-in primitives, and the traits that make them methods of tensors and nodes.
pub mod ops {
    pub use super::v2::ops::{
        ACos, ACosExt, Abs, AbsExt, Acosh, AcoshExt, AdaptiveAvgPool2D, AdaptiveAvgPool2DExt, AdaptiveAvgPool2DGrad,
        AdaptiveMaxPool2D, AdaptiveMaxPool2DExt, AdaptiveMaxPool2DGrad, Add, AddN, Addcdiv, AddcdivExt, Addcmul,
        AddcmulExt, AffineGrid, AffineGridExt, AffineGridGrad, AllGather, AllGatherExt, AllGatherV, AllGatherVExt,
        AllReduce, AllReduceExt, ArgMaxWithValue, ArgMaxWithValueExt, ArgMinWithValue, ArgMinWithValueExt, Argmax,
        ArgmaxExt, Argmin, ArgminExt, Asin, AsinExt, Asinh, AsinhExt, Assign, AssignAddScaled, AssignAddScaledExt,
        AssignExt, Atan, Atan2, Atan2Ext, AtanExt, Atanh, AtanhExt, AvgPool, AvgPool3D, AvgPool3DExt, AvgPool3DGrad,
        AvgPoolExt, AvgPoolGrad, AvgPoolV1, BCEWithLogitsLoss, BCEWithLogitsLossExt, BNInferGrad, BatchMatMul,
        BatchMatMulExt, BatchNorm, BatchNormExt, BatchNormGrad, BesselI0, BesselI0Ext, BesselI0e, BesselI0eExt,
        BesselI1, BesselI1Ext, BesselI1e, BesselI1eExt, BesselIn, BiasAdd, BiasAddExt, BinaryCrossEntropy,
        BinaryCrossEntropyExt, BinaryCrossEntropyTerms, Broadcast, BroadcastPositions, BroadcastTo, BroadcastToExt,
        COOTensorGetDenseShape, COOTensorGetDenseShapeExt, COOTensorGetIndices, COOTensorGetIndicesExt,
        COOTensorGetValues, COOTensorGetValuesExt, CSRCoordinates, CSRDiv, CSRExt, CSRMV, CSRMul, CSRReduceSum,
        CSRSparseMatrixPositions, CSRSparseMatrixToDense, CSRTensorGetDenseShape, CSRTensorGetDenseShapeExt,
        CSRTensorGetIndices, CSRTensorGetIndicesExt, CSRTensorGetIndptr, CSRTensorGetIndptrExt, CSRTensorGetValues,
        CSRTensorGetValuesExt, Cast, CastExt, Cdist, CdistExt, CeLU, CeLUExt, Ceil, CeilExt, Cholesky, CholeskyExt,
        CholeskySolve, CholeskySolveExt, Col2Im, Col2ImExt, CompressPositions, Concat, Conv2D, Conv2DBackpropFilter,
        Conv2DBackpropInput, Conv2DExt, Conv2DTranspose, Conv2DTransposeExt, Conv3D, Conv3DBackpropFilter,
        Conv3DBackpropInput, Conv3DExt, Cos, CosExt, Cosh, CoshExt, Cross, CrossExt, CumProd, CumProdExt, CumSum,
        CumSumExt, Cummax, CummaxExt, Cummin, CumminExt, CumulativeLogsumexp, CumulativeLogsumexpExt, Dense, DenseExt,
        DenseToCSRSparseMatrix, Depend, DependExt, DepthToSpace, DepthToSpaceExt, Diag, DiagExt, DiagPart, DiagPartExt,
        Diagonal, DiagonalExt, DiagonalGrad, Digamma, DigammaExt, Div, DivNoNan, DivNoNanExt, Dropout, DropoutExt,
        DynamicSlice, DynamicSliceExt, DynamicSliceGrad, Eigh, EighExt, Elu, EluExt, EmbeddingLookup,
        EmbeddingLookupExt, Equal, EqualExt, Erf, ErfExt, Erfc, ErfcExt, Erfinv, ErfinvExt, Exp, ExpExt, Expand,
        ExpandDims, ExpandDimsExt, ExpandExt, Expm1, Expm1Ext, FastGeLU, FastGeLUExt, Flatten, FlattenExt, Floor,
        FloorDiv, FloorDivExt, FloorExt, FloorMod, FloorModExt, GLU, GLUExt, Gather, GatherD, GatherDExt, GatherDGrad,
        GatherExt, GatherGrad, GatherNd, GatherNdExt, GeLU, GeLUExt, GeLUGrad, Greater, GreaterEqual, GreaterEqualExt,
        GreaterExt, GridInterpolation, GridPadding, GridSampler2D, GridSampler2DExt, GridSampler2DGrad,
        GridSampler2DSlope, GroupNorm, GroupNormExt, GroupNormGrad, HShrink, HShrinkExt, HSigmoid, HSigmoidExt, HSwish,
        HSwishExt, Hypot, HypotExt, Identity, IdentityExt, Im2Col, Im2ColExt, IndexFill, IndexFillExt, IsFinite,
        IsFiniteExt, IsInf, IsInfExt, IsNan, IsNanExt, KLDivLoss, KLDivLossExt, KLDivReduction, L1LossExt,
        L1LossExtExt, L2Loss, L2LossExt, L2Normalize, L2NormalizeExt, LRN, LRNExt, LRNWindowSum, LayerNorm,
        LayerNormExt, LayerNormGrad, LeakyReLUExt, LeakyReLUExtExt, Lerp, LerpExt, Less, LessEqual, LessEqualExt,
        LessExt, Lgamma, LgammaExt, LinearRecurrence, Load, LoadExt, Log, Log1p, Log1pExt, LogAddExp, LogAddExpExt,
        LogExt, LogMatrixDeterminant, LogMatrixDeterminantExt, LogSigmoid, LogSigmoidExt, LogSoftmax, LogSoftmaxExt,
        LogSoftmaxGrad, LogSumExp, LogSumExpExt, LogicalAnd, LogicalAndExt, LogicalNot, LogicalNotExt, LogicalOr,
        LogicalOrExt, Logit, LogitExt, LossReduction, LpNorm, LpNormExt, MSELossExt, MSELossExtExt, MakeCOOTensor,
        MakeCOOTensorExt, MakeCSRTensor, MakeCSRTensorExt, MakeRowTensor, MakeRowTensorExt, MaskedFill, MaskedFillExt,
        MaskedScatter, MaskedScatterExt, MaskedScatterGrad, MaskedSelect, MaskedSelectExt, MatMul, MatMulExt,
        MatrixBandPart, MatrixBandPartExt, MatrixCofactors, MatrixCofactorsExt, MatrixCofactorsGrad, MatrixDeterminant,
        MatrixDeterminantExt, MatrixExp, MatrixExpExt, MatrixInverse, MatrixInverseExt, MatrixSolve, MatrixSolveExt,
        MaxPool, MaxPool3D, MaxPool3DExt, MaxPool3DGrad, MaxPool3DGradGrad, MaxPoolExt, MaxPoolGrad, MaxPoolGradGrad,
        Maximum, MaximumExt, Minimum, MinimumExt, MirrorMode, MirrorOperator, MirrorOperatorExt, MirrorPad,
        MirrorPadExt, MirrorPadGrad, Mish, MishExt, Mod, ModExt, Mul, MulNoNan, MulNoNanExt, NLLLoss, NLLLossExt,
        NLLLossPick, NLLLossPickGrad, NanToNum, NanToNumExt, Neg, NotEqual, NotEqualExt, OneHot, OneHotExt, OnesLike,
        OnesLikeExt, PReLU, PReLUExt, Pad, PadExt, ParallelResizeBilinear, ParallelResizeBilinearGrad, Polygamma,
        PolygammaExt, Pow, PowExt, Print, PrintExt, Qr, QrExt, RaggedTensorToSparse, RandomNormal, RandomNormalExt,
        RandomPermutation, RandomPermutationExt, RandomUniform, RandomUniformExt, ReLU, ReLU6, ReLU6Ext, ReLUExt,
        RealDiv, RealDivExt, Reciprocal, ReciprocalExt, ReduceAll, ReduceAllExt, ReduceAny, ReduceAnyExt, ReduceMax,
        ReduceMaxExt, ReduceMean, ReduceMeanExt, ReduceMin, ReduceMinExt, ReduceOp, ReduceProd, ReduceProdExt,
        ReduceScatter, ReduceScatterExt, ReduceStd, ReduceStdExt, ReduceSum, ReduceSumExt, ReluGrad,
        RepeatInterleaveInt, RepeatInterleaveIntExt, RepeatInterleaveTensor, RepeatInterleaveTensorExt,
        RepeatedPositions, Reshape, ReshapeExt, ResizeBilinearGrad, ResizeBilinearV2, ResizeBilinearV2Ext,
        ResizeNearestNeighbor, ResizeNearestNeighborExt, ResizeNearestNeighborGrad, ReverseV2, ReverseV2Ext, RmsNorm,
        RmsNormExt, RmsNormGrad, Roll, RollExt, Round, RoundExt, RowTensorAdd, RowTensorGetIndices,
        RowTensorGetIndicesExt, RowTensorGetValues, RowTensorGetValuesExt, RowTensorToDense, Rsqrt, RsqrtExt,
        SampledMatmul, ScalarLike, ScatterAddWithAxis, ScatterAddWithAxisExt, ScatterElementsWinners, ScatterNd,
        ScatterNdWinners, ScatterReduction, SeLU, SeLUExt, SegmentProdOfOthers, Select, SelectExt, ShardRows, SiLU,
        SiLUExt, SiLUGrad, Sigmoid, SigmoidCrossEntropyWithLogits, SigmoidCrossEntropyWithLogitsExt, SigmoidExt,
        SigmoidGrad, Sign, SignExt, Sin, SinExt, Sinc, SincDerivative, SincExt, Sinh, SinhExt, Slice, SliceExt,
        SmoothL1Loss, SmoothL1LossExt, SoftMarginLoss, SoftMarginLossExt, SoftShrink, SoftShrinkExt, Softmax,
        SoftmaxCrossEntropyWithLogits, SoftmaxCrossEntropyWithLogitsExt, SoftmaxExt, SoftmaxGrad, Softplus,
        SoftplusExt, Softsign, SoftsignExt, SolveTriangular, SolveTriangularExt, Sort, SortExt, SpaceToDepth,
        SpaceToDepthExt, SparseAdd, SparseDenseCwiseDiv, SparseDenseCwiseMul, SparseGatherV2, SparseGatherV2Ext,
        SparseRanks, SparseReorder, SparseSearch, SparseSegmentMean, SparseSegmentMeanExt,
        SparseSegmentMeanWithNumSegments, SparseSegmentMeanWithNumSegmentsExt, SparseSegmentSqrtN,
        SparseSegmentSqrtNExt, SparseSegmentSqrtNWithNumSegments, SparseSegmentSqrtNWithNumSegmentsExt,
        SparseSegmentSum, SparseSegmentSumExt, SparseSegmentSumGrad, SparseSegmentSumWithNumSegments,
        SparseSegmentSumWithNumSegmentsExt, SparseSoftmaxCrossEntropyWithLogits,
        SparseSoftmaxCrossEntropyWithLogitsExt, SparseTensorDenseMatmul, SparseToDense, Split, SplitExt, SplitKey,
        SplitKeyExt, SplitV, Sqrt, SqrtExt, Square, SquareExt, SquaredDifference, SquaredDifferenceExt, Squeeze,
        SqueezeExt, Stack, StopGradient, StopGradientExt, StridedSlice, StridedSliceExt, StridedSliceGrad, Sub, Svd,
        SvdExt, Tan, TanExt, Tanh, TanhExt, TanhGrad, TensorScatterAdd, TensorScatterAddExt, TensorScatterElements,
        TensorScatterElementsExt, TensorScatterSub, TensorScatterSubExt, TensorScatterUpdate, TensorScatterUpdateExt,
        Tile, TileExt, ToDense, ToDenseExt, TopK, TopKExt, Trace, TraceExt, Traffic, Transpose, TransposeExt, Tril,
        TrilExt, Triu, TriuExt, Trunc, TruncExt, UnsortedSegmentMax, UnsortedSegmentMaxExt, UnsortedSegmentMin,
        UnsortedSegmentMinExt, UnsortedSegmentProd, UnsortedSegmentProdExt, UnsortedSegmentSum, UnsortedSegmentSumExt,
        UnsortedSegmentSumGrad, Unstack, UnstackExt, UpdateState, UpdateStateExt, ValuesInPatternOf, WindowPadding,
        WithPatternOf, WithPatternOfExt, World, Xdivy, XdivyExt, Xlogy, XlogyExt, ZerosLike, ZerosLikeExt, random_key,
    };
}
