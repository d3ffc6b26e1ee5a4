//! All 40 blacklisted primitives work in both tiers. Allowing them changes the whole process.

use bprop::{Source, allow, can_expand, declarations, resolve};

const BLACKLIST: &str = "
    AffineGrid AllGather AllReduce AvgPoolV1 COOTensorGetDenseShape COOTensorGetIndices COOTensorGetValues CSRDiv
    CSRMV CSRMul CSRReduceSum CSRSparseMatrixToDense CSRTensorGetDenseShape CSRTensorGetIndices CSRTensorGetIndptr
    CSRTensorGetValues CholeskySolve CumulativeLogsumexp DenseToCSRSparseMatrix Depend Eigh EmbeddingLookup Expand
    Load MatrixSolve ParallelResizeBilinear RaggedTensorToSparse ScatterAddWithAxis SparseAdd SparseDenseCwiseDiv
    SparseDenseCwiseMul SparseGatherV2 SparseReorder SparseSegmentMeanWithNumSegments SparseSegmentSqrtN
    SparseSegmentSqrtNWithNumSegments SparseSegmentSum SparseSegmentSumWithNumSegments UpdateState _MirrorOperator";

#[test]
fn each_has_a_fallback_and_a_native_rule_that_pass_the_checker() {
    let blacklisted: Vec<_> = declarations().iter().filter(|primitive| !can_expand(primitive.name())).collect();
    let names: Vec<_> = blacklisted.iter().map(|primitive| primitive.name()).collect();
    assert_eq!((names.len(), &names), (40, &BLACKLIST.split_whitespace().collect()));
    let assert_all_from = |source: Source| {
        for primitive in &blacklisted {
            assert_eq!(resolve(primitive.name()).unwrap().source(), source, "{primitive}");
            primitive.check(1).unwrap();
        }
    };
    assert_all_from(Source::Fallback);
    names.iter().for_each(|name| allow(name).unwrap());
    assert_all_from(Source::Native);
}
