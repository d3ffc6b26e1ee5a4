//! Matrices in compressed rows.

use bprop::SparseFormat::Csr;
use bprop::kernel::arrays::{Array, Handover, Part, part_of, sparse_of};

use super::parts::{accessor, dense_shape, indices_in, infer_dense_shape, require_below};
use crate::prelude::*;

/// A CSR tensor. The entries `j` from `indptr[i]` to before `indptr[i + 1]` add `values[j]` at `[i, indices[j]]`.
///
/// `indptr` rises from 0 to the number of entries. The columns of a row come in any order and may repeat. Axes of
/// `dense_shape` after the second are dense: they are those of `values` after its first.
#[primitive(inputs(indptr, indices, values), no_grad(indptr, indices), methods(csr_tensor(dense_shape)))]
pub struct MakeCSRTensor {
    /// The shape of the tensor that it stands for, of rank 2 or more.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl MakeCSRTensor {
    fn infer(&self, indptr: &Abstract, indices: &Abstract, values: &Abstract) -> Result<Abstract> {
        sparse_of(Csr, &self.dense_shape, &[values, indices, indptr])
    }

    fn array_kernel(&self, indptr: &Array, indices: &Array, values: &Array) -> Result<Array> {
        let whole = Array::from_parts(Csr, &self.dense_shape, &[values, indices, indptr])?;
        let (indptr, indices) = (whole.part(Part::RowStarts)?, whole.part(Part::Indices)?);
        require_pattern(indices_in(&indptr), indices_in(&indices), self.dense_shape[1]).map(|()| whole)
    }

    fn samples() -> Vec<Sample> {
        let (indptr, indices) = sample_pattern();
        vec![Sample::new(Self { dense_shape: vec![3, 2, 2] }, (indptr, indices, Sample::floats([3, 2])))]
    }
}

#[bprop("MakeCSRTensor")]
fn make_csr_tensor(dout: Node) -> Grads {
    Grads { values: dout }
}

fn require_pattern(indptr: &[i64], indices: &[i64], columns: usize) -> Result<()> {
    let (first, last, entries) = (indptr[0], indptr[indptr.len() - 1], indices.len() as i64);
    ensure!(first == 0 && last == entries, Value, "`indptr` must go from 0 to {entries}, not from {first} to {last}");
    if let Some(pair) = indptr.windows(2).find(|pair| pair[0] > pair[1]) {
        return Err(error!(Value, "`indptr` must be sorted, but {} comes before {}", pair[0], pair[1]));
    }
    require_below(columns, indices.iter().copied())
}

fn sample_pattern() -> (Tensor, Tensor) {
    (Tensor::from([0i32, 2, 2, 3]), Tensor::from([1i32, 0, 1]))
}

fn sample() -> Tensor {
    let (indptr, indices) = sample_pattern();
    indptr.csr_tensor(indices, Sample::floats([3]), [3, 2])
}

/// The `i64` row and column of each entry of a CSR pattern, which is checked as in `MakeCSRTensor`.
#[primitive(inputs(indptr, indices), outputs(rows, columns), no_grad(indptr, indices), methods())]
pub struct CSRCoordinates {
    /// The shape of the sparse tensor.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl CSRCoordinates {
    fn infer(&self, indptr: &Abstract, indices: &Abstract) -> Result<(Abstract, Abstract)> {
        let (entries, slices) = (indices.shape().first().unwrap_or(&0), self.dense_shape.iter().skip(2));
        let values = indices.with_shape([entries].into_iter().chain(slices).copied().collect::<Shape>());
        let each = part_of(&sparse_of(Csr, &self.dense_shape, &[&values, indices, indptr])?, Csr, Part::Indices)?;
        Ok((each.clone(), each))
    }

    fn kernel(
        &self,
        indptr: Indices,
        indices: Indices,
        mut rows: Unfilled<i64>,
        mut columns: Unfilled<i64>,
    ) -> Result<()> {
        require_pattern(&indptr, &indices, self.dense_shape[1])?;
        indptr.windows(2).zip(0..).for_each(|(ends, row)| rows[ends[0] as usize..ends[1] as usize].fill(row));
        columns.copy_from_slice(&indices);
        Ok(())
    }
}

accessor! {
    /// The `i64` position at which each row of a CSR tensor starts, and then the number of entries.
    #[primitive(inputs(x), methods(csr_indptr()), sparse_inputs)]
    CSRTensorGetIndptr, sample(), Csr, RowStarts
}

#[bprop("CSRTensorGetIndptr", native, fallback)]
fn csr_indptr(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

accessor! {
    /// The `i64` column of each entry of a CSR tensor.
    #[primitive(inputs(x), methods(csr_indices()), sparse_inputs)]
    CSRTensorGetIndices, sample(), Csr, Indices
}

#[bprop("CSRTensorGetIndices", native, fallback)]
fn csr_indices(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

accessor! {
    /// The values of a CSR tensor, with a slice for each entry.
    #[primitive(inputs(x), methods(csr_values()), sparse_inputs)]
    CSRTensorGetValues, sample(), Csr, Values
}

#[bprop("CSRTensorGetValues", native, fallback)]
fn csr_values(dout: Node) -> Grads {
    Grads { x: dout }
}

accessor! {
    /// The shape of a CSR tensor, as an `i64` vector.
    #[primitive(inputs(x), methods(csr_dense_shape()), sparse_inputs)]
    CSRTensorGetDenseShape, sample(), Csr, DenseShape
}

#[bprop("CSRTensorGetDenseShape", native, fallback)]
fn csr_dense_shape(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}
