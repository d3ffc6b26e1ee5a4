//! Row-sparse tensors. Each is only a cheaper form of a dense tensor, so its own gradient is dense.

use crate::SparseFormat::Rows;
use crate::kernel::arrays::{Array, Part, part_of, sparse_of};
use crate::{Abstract, Node, Result, Sample, Tensor, bprop, ensure, error, forward, primitive};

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

#[forward]
impl MakeRowTensor {
    fn infer(&self, indices: &Abstract, values: &Abstract) -> Result<Abstract> {
        let whole = sparse_of(Rows, &self.dense_shape, &[values, indices])?;
        ensure!(whole.dtype().is_float(), Type, "takes floats, not {}", whole.dtype());
        Ok(whole)
    }

    fn array_kernel(&self, indices: &Array, values: &Array) -> Result<Array> {
        let whole = Array::from_parts(Rows, &self.dense_shape, &[values, indices])?;
        let (rows, extent) = (whole.part(Part::Indices)?, self.dense_shape[0] as i64);
        match rows.as_slice::<i64>().unwrap_or_default().iter().find(|row| !(-1..extent).contains(row)) {
            Some(row) => Err(error!(Value, "`indices` holds {row}, out of range for extent {extent}")),
            None => Ok(whole),
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dense_shape: vec![4, 2] }, (Tensor::from([3i32, 0]), Sample::floats([2, 2])))]
    }
}

fn sample(rows: &[i64]) -> Tensor {
    Tensor::from(rows.to_vec()).row_tensor(Sample::floats([rows.len(), 2]), [4, 2])
}

/// The dense tensor that a row-sparse one stands for.
#[primitive(inputs(x), linear(x), methods(), sparse_inputs)]
pub struct RowTensorToDense;

#[forward]
impl RowTensorToDense {
    fn infer(x: &Abstract) -> Result<Abstract> {
        part_of(x, Rows, Part::Values).map(|_| x.without_rows())
    }

    fn array_kernel(x: &Array) -> Result<Array> {
        sum(Array::zeros(x.meta().without_rows()), x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, sample(&[2, -1, 2]))]
    }
}

#[bprop("RowTensorToDense")]
fn row_tensor_to_dense(dout: Node) -> Grads {
    Grads { x: dout }
}

fn sum(mut dense: Array, term: &Array) -> Result<Array> {
    dense.add_scaled(term, 1.0).map(|()| dense)
}

/// The sum of two tensors of one dtype and shape, at least one of them row-sparse. With a dense one it is dense.
///
/// Two row-sparse ones join their lists. A list longer than both the table and 256 rows is made dense instead.
#[primitive(inputs(x, y), outputs(out), linear(x, y), methods(), sparse_inputs)]
pub struct RowTensorAdd;

#[forward]
impl RowTensorAdd {
    fn infer(x: &Abstract, y: &Abstract) -> Result<Abstract> {
        ensure!(x.dtype() == y.dtype(), Type, "`x` is {x} but `y` is {y}; their dtypes must be the same");
        ensure!(x.is_row_sparse() || y.is_row_sparse(), Type, "takes a row-sparse tensor, not {x} and {y}");
        let (dense, entries) = (x.without_rows(), x.entries as usize + y.entries as usize);
        ensure!(dense == y.without_rows(), Value, "cannot add {x} and {y}");
        let is_listed = x.is_row_sparse() && y.is_row_sparse() && entries <= dense.shape()[0].max(ALWAYS_LISTED);
        if is_listed { Abstract::sparse(Rows, x.dtype(), x.shape(), entries) } else { Ok(dense) }
    }

    fn array_kernel(x: &Array, y: &Array) -> Result<Array> {
        match Self::infer(x.meta(), y.meta())? {
            whole if whole.is_row_sparse() => x.joined(y),
            dense if dense == *x.meta() => sum(x.clone(), y),
            dense if dense == *y.meta() => sum(y.clone(), x),
            dense => sum(sum(Array::zeros(dense), x)?, y),
        }
    }

    fn samples() -> Vec<Sample> {
        [sample(&[1, 3]), Sample::floats([4, 2])].map(|x| Sample::new(Self, (x, sample(&[3, 0])))).into()
    }
}

#[bprop("RowTensorAdd")]
fn row_tensor_add(dout: Node) -> Grads {
    Grads { x: dout, y: dout }
}
