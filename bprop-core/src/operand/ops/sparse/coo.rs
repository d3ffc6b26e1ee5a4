//! Tensors that list the coordinates of their entries.

use super::{accessor, assembled, bind_constructor, bind_dense_shape, bind_part, require_below};
use crate::SparseFormat::Coo;
use crate::operand::Forward;
use crate::primitive::{Binding, Signature};
use crate::value::Part;
use crate::{Node, Result, Sample, Tensor, bprop, primitive};

/// A COO tensor: zeros of `dense_shape`, with `values[j]` added at the coordinates `indices[j]`.
///
/// The coordinates come in any order and may repeat, but must be inside the shape.
#[primitive(inputs(indices, values), no_grad(indices), methods(coo_tensor(dense_shape)))]
pub struct MakeCOOTensor {
    /// The shape of the tensor that it stands for, of rank 1 or more.
    pub dense_shape: Vec<usize>,
}

#[diagnostic::do_not_recommend]
impl Forward for MakeCOOTensor {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let shape = self.dense_shape.clone();
        Ok(bind_constructor(assembled(&signature, Coo, &shape)?, move |parts| {
            let along = |axis| parts[0].iter().copied().skip(axis).step_by(shape.len());
            shape.iter().enumerate().try_for_each(|(axis, &extent)| require_below(extent, along(axis)))
        }))
    }

    fn sample_calls() -> Vec<Sample> {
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

pub(super) fn sample() -> Tensor {
    sample_points().coo_tensor(Sample::floats([3]), [3, 2])
}

accessor! {
    /// The `i64` coordinates of a COO tensor, of shape `[entries, rank]`.
    #[primitive(inputs(x), methods(coo_indices()), sparse_inputs)]
    COOTensorGetIndices, sample(), |signature| bind_part(&signature, Coo, Part::Indices)
}

#[bprop("COOTensorGetIndices", native, fallback)]
fn coo_indices(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

accessor! {
    /// The value of each entry of a COO tensor.
    #[primitive(inputs(x), methods(coo_values()), sparse_inputs)]
    COOTensorGetValues, sample(), |signature| bind_part(&signature, Coo, Part::Values)
}

#[bprop("COOTensorGetValues", native, fallback)]
fn coo_values(dout: Node) -> Grads {
    Grads { x: dout }
}

accessor! {
    /// The shape of a COO tensor, as an `i64` vector.
    #[primitive(inputs(x), methods(coo_dense_shape()), sparse_inputs)]
    COOTensorGetDenseShape, sample(), |signature| bind_dense_shape(&signature, Coo)
}

#[bprop("COOTensorGetDenseShape", native, fallback)]
fn coo_dense_shape(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}
