//! Tensors that list the coordinates of their entries.

use bprop::SparseFormat::Coo;
use bprop::kernel::arrays::{Array, Handover, Part, part_of, sparse_of};

use super::parts::{accessor, dense_shape, indices_in, infer_dense_shape, require_below};
use crate::prelude::*;

/// A COO tensor: zeros of `dense_shape`, with `values[j]` added at the coordinates `indices[j]`.
///
/// The coordinates come in any order and may repeat, but must be inside the shape.
#[primitive(inputs(indices, values), no_grad(indices), methods(coo_tensor(dense_shape)))]
pub struct MakeCOOTensor {
    /// The shape of the tensor that it stands for, of rank 1 or more.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl MakeCOOTensor {
    fn infer(&self, indices: &Abstract, values: &Abstract) -> Result<Abstract> {
        sparse_of(Coo, &self.dense_shape, &[values, indices])
    }

    fn array_kernel(&self, indices: &Array, values: &Array) -> Result<Array> {
        let (whole, shape) = (Array::from_parts(Coo, &self.dense_shape, &[values, indices])?, &self.dense_shape);
        let points = whole.part(Part::Indices)?;
        let along = |axis| indices_in(&points).iter().copied().skip(axis).step_by(shape.len());
        shape.iter().enumerate().try_for_each(|(axis, &extent)| require_below(extent, along(axis))).map(|()| whole)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dense_shape: vec![3, 2] }, (sample_points(), Sample::floats([3])))]
    }
}

#[bprop("MakeCOOTensor")]
fn make_coo_tensor(dout: Node) -> Grads {
    Grads { values: dout }
}

fn sample_points() -> Tensor {
    Tensor::from_vec([3, 2], vec![2i32, 1, 0, 0, 2, 1])
}

fn sample() -> Tensor {
    sample_points().coo_tensor(Sample::floats([3]), [3, 2])
}

accessor! {
    /// The `i64` coordinates of a COO tensor, of shape `[entries, rank]`.
    #[primitive(inputs(x), methods(coo_indices()), sparse_inputs)]
    COOTensorGetIndices, sample(), Coo, Indices
}

#[bprop("COOTensorGetIndices", native, fallback)]
fn coo_indices(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

accessor! {
    /// The value of each entry of a COO tensor.
    #[primitive(inputs(x), methods(coo_values()), sparse_inputs)]
    COOTensorGetValues, sample(), Coo, Values
}

#[bprop("COOTensorGetValues", native, fallback)]
fn coo_values(dout: Node) -> Grads {
    Grads { x: dout }
}

accessor! {
    /// The shape of a COO tensor, as an `i64` vector.
    #[primitive(inputs(x), methods(coo_dense_shape()), sparse_inputs)]
    COOTensorGetDenseShape, sample(), Coo, DenseShape
}

#[bprop("COOTensorGetDenseShape", native, fallback)]
fn coo_dense_shape(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}
