//! MindSpore's names for what is one or two of the built-in primitives.

use super::declarations;

/// What MindSpore puts around a name for a variant with the same mathematics.
const PREFIX: &str = "Inplace";
const SUFFIXES: [&str; 7] = ["View", "Ext", "Scalar", "Tensor", "V2", "V3", "s"];

/// Its names without those, and ours.
#[rustfmt::skip]
const EQUIVALENTS: &[(&str, &str)] = &[
    ("Addmm Addmv", "`MatMul` and `Add`"),
    ("Baddbmm", "`BatchMatMul` and `Add`"),
    ("Mm Mv Dot", "`MatMul`"),
    ("Outer", "`Einsum`"),
    ("Sum", "`ReduceSum`"),
    ("Mean", "`ReduceMean`"),
    ("Prod", "`ReduceProd`"),
    ("Max", "`ReduceMax`"),
    ("Min", "`ReduceMin`"),
    ("MaxDim", "`ArgMaxWithValue`"),
    ("MinDim", "`ArgMinWithValue`"),
    ("Std StdMean", "`ReduceStd`"),
    ("VarMean", "`Var` and `ReduceMean`"),
    ("MedianDim", "`Median`"),
    ("Norm LinalgVectorNorm", "`LpNorm`"),
    ("Clamp Hardtanh", "`Maximum` and `Minimum`"),
    ("Remainder", "`FloorMod`"),
    ("Fmod", "`Mod`"),
    ("FloorDivide", "`FloorDiv`"),
    ("Ne LogicalXor", "`NotEqual`"),
    ("Clone Copy Contiguous", "`Identity`"),
    ("View", "`Reshape`"),
    ("Narrow", "`Slice`"),
    ("Chunk", "`Split`"),
    ("SplitWithSize", "`SplitV`"),
    ("Fill ExpandAs", "`BroadcastTo`"),
    ("Repeat", "`Tile`"),
    ("IndexSelect Embedding", "`Gather`"),
    ("Scatter ScatterSrc ScatterValue", "`TensorScatterElements`"),
    ("ScatterAdd", "`ScatterAddWithAxis`"),
    ("ConstantPadND", "`Pad`"),
    ("ReflectionPad1D ReflectionPad2D ReflectionPad3D", "`MirrorPad`"),
    ("Conv1D ConvolutionStr ConvTranspose2D Conv3DTranspose", "`Convolution`"),
    ("AvgPool2D", "`AvgPool`"),
    ("MaxPoolWithMask MaxPoolWithArgmax", "`MaxPoolWithIndices`"),
    ("UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D UpsampleLinear1D", "`Resize`"),
    ("UpsampleBilinear2D UpsampleBicubic2D UpsampleTrilinear3D", "`Resize`"),
    ("AddLayerNorm", "`Add` and `LayerNorm`"),
    ("CTCLoss", "`CTCLossV2`"),
    ("Randn", "`RandomNormal`"),
    ("Rand Uniform", "`RandomUniform`"),
];

/// The end of a message about an unknown primitive, if it is another name for some that are built in.
pub fn other_name(name: &str) -> Option<String> {
    // MindSpore's variants do not keep the capitals either: `ArgMaxExt`, `TopkExt`.
    let known = |stem: &str| declarations().iter().map(|one| one.name).find(|own| own.eq_ignore_ascii_case(stem));
    let first = name.strip_prefix(PREFIX).unwrap_or(name);
    let mut stems = std::iter::successors(Some(first), |stem| SUFFIXES.iter().find_map(|end| stem.strip_suffix(end)));
    let ours = stems.find_map(|stem| {
        let listed = EQUIVALENTS.iter().find(|entry| entry.0.split(' ').any(|theirs| theirs == stem));
        listed
            .map(|entry| entry.1.to_owned())
            .or_else(|| known(stem).filter(|_| stem != name).map(|own| format!("`{own}`")))
    });
    ours.map(|ours| format!("; in its place use {ours}"))
}
