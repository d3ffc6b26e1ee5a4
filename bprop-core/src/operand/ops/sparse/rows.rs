//! Row-sparse tensors. Each is only a cheaper form of a dense tensor, so its own gradient is dense.

use super::{accessor, assembled, bind_constructor, bind_part, handing_on, require_below, sparse_input};
use crate::operand::Forward;
use crate::ops::effects::kernel;
use crate::primitive::{Binding, Signature, unsupported};
use crate::value::{Array, Part};
use crate::{Abstract, Node, Operand, Primitive, Result, Sample, SparseFormat, Tensor, bprop, ensure, primitive};

/// A sum may list this many rows even if its table has fewer.
const ALWAYS_LISTED: usize = 256;

/// A row-sparse tensor: zeros of `dense_shape`, with the floats `values[j]` added to row `indices[j]`.
///
/// The indices come in any order and may repeat. An index of -1 names no row; any other out of range is refused.
#[primitive(inputs(indices, values), no_grad(indices), linear(values), methods(row_tensor(dense_shape)))]
pub struct MakeRowTensor {
    /// The shape of the tensor that it stands for.
    pub dense_shape: Vec<usize>,
}

#[diagnostic::do_not_recommend]
impl Forward for MakeRowTensor {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let whole = assembled(&signature, SparseFormat::Rows, &self.dense_shape)?;
        if !whole.dtype.is_float() {
            return Err(unsupported(whole.dtype, "floats"));
        }
        let rows = whole.shape[0];
        Ok(bind_constructor(whole, move |parts| require_below(rows, parts[0].iter().copied().filter(|&row| row != -1))))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self { dense_shape: vec![4, 2] }, (Tensor::from([3i32, 0]), Sample::floats([2, 2])))]
    }
}

fn sample(rows: &[i64]) -> Tensor {
    Tensor::from(rows.to_vec()).row_tensor(Sample::floats([rows.len(), 2]), [4, 2])
}

/// The `i64` row of each entry of a row-sparse tensor, or -1 for an entry that adds to none.
#[primitive(inputs(x), no_grad(x), methods(row_indices()), sparse_inputs)]
pub struct RowTensorGetIndices {
    /// Whether to refuse a tensor whose entries are not each in a row of their own.
    #[default(false)]
    pub distinct: bool,
}

#[diagnostic::do_not_recommend]
impl Forward for RowTensorGetIndices {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let distinct = self.distinct;
        Ok(handing_on(sparse_input(&signature, SparseFormat::Rows)?.part(Part::Indices), move |inputs| {
            let indices = inputs[0].part(Part::Indices)?;
            let mut rows = if distinct { indices.to_vec::<i64>()? } else { Vec::new() };
            rows.sort_unstable();
            let is_shared = rows.first().is_some_and(|&row| row < 0) || !rows.is_sorted_by(|a, b| a < b);
            ensure!(!is_shared, Value, "an entry that shares its row, or has none, has no gradient; use `to_dense`");
            Ok(indices)
        }))
    }
}

accessor! {
    /// The values of a row-sparse tensor, with a slice for each entry.
    ///
    /// A derivative through it is refused unless each entry has a row of its own.
    #[primitive(inputs(x), linear(x), methods(row_values()), sparse_inputs)]
    RowTensorGetValues, sample(&[2, 0]), |signature| bind_part(&signature, SparseFormat::Rows, Part::Values)
}

#[bprop("RowTensorGetValues")]
fn row_values(x: Node, dout: Node) -> Grads {
    Grads { x: RowTensorGetIndices { distinct: true }.call::<Node>(x).row_tensor(dout, x.shape()) }
}

accessor! {
    /// The dense tensor that a row-sparse one stands for.
    #[primitive(inputs(x), linear(x), methods(), sparse_inputs)]
    RowTensorToDense, sample(&[2, -1, 2]), |signature| {
        let dense = sparse_input(&signature, SparseFormat::Rows)?.without_rows();
        Ok(kernel(dense.clone(), move |inputs| sum(&Array::zeros(dense.clone()), inputs[0])))
    }
}

#[bprop("RowTensorToDense")]
fn row_tensor_to_dense(dout: Node) -> Grads {
    Grads { x: dout }
}

fn sum(dense: &Array, term: &Array) -> Result<Array> {
    let mut sum = dense.clone();
    sum.add_scaled(term, 1.0).map(|()| sum)
}

/// The sum of two tensors of one dtype and shape, at least one of them row-sparse. With a dense one it is dense.
///
/// Two row-sparse ones join their lists. A list longer than both the table and 256 rows is made dense instead.
#[primitive(inputs(x, y), outputs(out), linear(x, y), methods(), sparse_inputs)]
pub struct RowTensorAdd;

#[diagnostic::do_not_recommend]
impl Forward for RowTensorAdd {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (x, y) = (&signature.inputs.items[0], &signature.inputs.items[1]);
        signature.common_dtype(&[0, 1])?;
        ensure!(x.is_row_sparse() || y.is_row_sparse(), Type, "takes a row-sparse tensor, not {x} and {y}");
        let (dense, entries) = (x.without_rows(), x.entries as usize + y.entries as usize);
        ensure!(dense == y.without_rows(), Value, "cannot add {x} and {y}");
        if !(x.is_row_sparse() && y.is_row_sparse()) {
            let rows = usize::from(y.is_row_sparse());
            return Ok(kernel(dense, move |inputs| sum(inputs[1 - rows], inputs[rows])));
        }
        if entries > dense.shape[0].max(ALWAYS_LISTED) {
            return Ok(kernel(dense.clone(), move |inputs| {
                let mut total = sum(&Array::zeros(dense.clone()), inputs[0])?;
                total.add_scaled(inputs[1], 1.0).map(|()| total)
            }));
        }
        let whole = Abstract::sparse(SparseFormat::Rows, x.dtype, &x.shape, entries)?;
        Ok(kernel(whole.clone(), move |inputs| inputs[0].joined(inputs[1], whole.clone())))
    }

    fn sample_calls() -> Vec<Sample> {
        [sample(&[1, 3]), Sample::floats([4, 2])].map(|x| Sample::new(Self, (x, sample(&[3, 0])))).into()
    }
}

#[bprop("RowTensorAdd")]
fn row_tensor_add(dout: Node) -> Grads {
    Grads { x: dout, y: dout }
}
