//! The dense tensor that a sparse one stands for.

use bprop::SparseFormat;

use crate::index::rows::require_possible;
use crate::prelude::*;

/// The dense tensor that a row-sparse, CSR or COO tensor stands for, in which entries at one place add up. A dense
/// tensor is itself.
#[primitive(inputs(x), sparse_inputs)]
pub struct ToDense;

#[forward]
impl ToDense {
    fn compose(x: Node) -> Result<Node> {
        let (Some(format), shape) = (x.meta()?.sparse_format(), x.shape()) else { return Ok(x) };
        require_possible(&shape, x.dtype().size())?;
        let (values, positions, places) = match format {
            SparseFormat::Csr => {
                let (rows, columns) =
                    CSRCoordinates { dense_shape: shape.to_vec() }.call((x.csr_indptr(), x.csr_indices()));
                (x.csr_values(), rows * shape[1] as i64 + columns, shape[0] * shape[1])
            }
            SparseFormat::Coo => {
                let positions = BroadcastPositions { shape: shape.to_vec(), sparse_shape: shape.to_vec() };
                (x.coo_values(), positions.call(x.coo_indices()), shape.size())
            }
            _ => return Ok(RowTensorToDense.call(x)),
        };
        Ok(values.unsorted_segment_sum(positions, places).reshape(shape))
    }

    fn samples() -> Vec<Sample> {
        let (values, indices) = (Sample::floats([3]), Tensor::from([1i64, 1, 0]));
        let sparse = [
            indices.row_tensor(&values, [2]),
            indices.reshape([3, 1]).coo_tensor(&values, [2]),
            Tensor::from([0i64, 2, 3]).csr_tensor(&indices, &values, [2, 2]),
        ];
        sparse.into_iter().chain([values]).map(|x| Sample::new(Self, x)).collect()
    }
}

#[bprop("ToDense", complex)]
fn to_dense(ib: &Builder, x: Node, dout: Node) -> Result<Grads> {
    if x.is_row_sparse() { Ok(Grads { x: dout }) } else { ib.through_composition() }
}
