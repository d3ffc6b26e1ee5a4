//! Batches of CSR matrices, and ragged tensors.

use bprop::ErrorKind::Value;
use bprop::prelude::*;

use super::{counting, indices};
use crate::support::*;

#[test]
fn a_batch_goes_to_csr_and_back() {
    let points = Tensor::from_vec([3, 3], vec![1i32, 1, 2, 0, 1, 1, 1, 0, 0]);
    let compressed = |x: &Tensor| DenseToCSRSparseMatrix.call((x, &points));
    let expected = [2, 2, 3, 0, 1, 3, 0, 0, 1, 0, 1, 2, 1, 0, 2, 5, 7, 12].map(f64::from);
    assert_gives(compressed, &counting(&[2, 2, 3]), &expected);
    assert_eq!(compressed(&counting(&[2, 2, 3])).2.dtype(), DType::I32);

    let kept = |x: &Tensor| -> Tensor { CSRSparseMatrixToDense.call(compressed(x)) };
    let masked = [0, 0, 0, 0, 5, 0, 7, 0, 0, 0, 0, 12].map(f64::from);
    assert_gives(kept, &counting(&[2, 2, 3]), &masked);
    assert_gives(grad(|x: &Tensor| kept(x).square().sum() / 2.0), &counting(&[2, 2, 3]), &masked);
}

#[test]
fn a_bad_batch_is_refused() {
    let dense = |parts: [&[i64]; 4]| {
        let [shape, batches, rows, columns] = parts.map(indices);
        CSRSparseMatrixToDense.call::<Tensor>((shape, batches, rows, columns, counting(&[2]))).to_vec::<f64>()
    };
    assert_eq!(dense([&[2, 2], &[0, 2], &[0, 2, 2], &[1, 1]]).unwrap(), [0.0, 3.0, 0.0, 0.0]);
    assert_refused(dense([&[2], &[0, 2], &[0, 2, 2], &[1, 1]]), Value, &["rank 2 or 3"]);
    assert_refused(dense([&[2, i64::MAX], &[0, 2], &[0, 2, 2], &[1, 1]]), Value, &["limit"]);
    assert_refused(dense([&[2, 2], &[0, 1], &[0, 2, 2], &[1, 1]]), Value, &["x_batch_pointers"]);
    assert_refused(dense([&[2, 2], &[0, 2], &[0, 3, 2], &[1, 1]]), Value, &["x_row_pointers"]);
    assert_refused(dense([&[2, 2], &[0, 2], &[0, 2, 2], &[1, 2]]), Value, &["x_col_indices"]);
    let outside = DenseToCSRSparseMatrix.call::<Tensor>((counting(&[2, 2]), indices(&[0, 2]).reshape([1, 2])));
    assert_refused(outside.4.meta(), Value, &["DenseToCSRSparseMatrix"]);
}

#[test]
fn nested_lists_become_coordinates() {
    let sparse = |splits: &[&[i64]], x: &Tensor| {
        RaggedTensorToSparse.call::<Tensor>((splits.iter().map(|level| indices(level)).collect::<Vec<_>>(), x))
    };
    let flat = [0, 0, 0, 1, 2, 0, 1, 2, 3, 3, 2].map(f64::from);
    assert_gives(|x| sparse(&[&[0, 2, 2, 3]], x), &counting(&[3]), &flat);
    let nested = [0, 1, 0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, 1, 2, 3, 4, 2, 2, 1, 2].map(f64::from);
    assert_gives(|x| sparse(&[&[0, 2, 3], &[0, 0, 1, 2]], x), &counting(&[2, 2]), &nested);
    assert_gives(|x| sparse(&[&[0]], x), &counting(&[0]), &[0.0, 0.0]);
    for splits in [&[&[0i64, 2, 1, 3][..]][..], &[&[1, 3]], &[&[0, 2]], &[&[0, 2], &[0, 3]], &[&[]], &[]] {
        assert_fails(|x| sparse(splits, x), &counting(&[3]), Value, &["RaggedTensorToSparse"]);
    }
}
