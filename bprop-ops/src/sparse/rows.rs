//! Row-sparse gradients, and their parts.

use bprop::SparseFormat::Rows;
use bprop::kernel::arrays::{Array, Handover, Part, part_of};

use super::parts::accessor;
use crate::prelude::*;

/// The gradient of a table whose `rows` were looked up.
pub(crate) fn looked_up(table: Node, rows: Node, dout: Node) -> Node {
    let (shape, count) = (table.shape(), rows.size());
    rows.reshape([count]).row_tensor(dout.reshape(shape.with(0, count)), shape)
}

// The primitive is in the core, whose engines make row-sparse sums, but which has no gather.
#[bprop("MakeRowTensor")]
fn make_row_tensor(indices: Node, dout: Node) -> Grads {
    Grads { values: UnsortedSegmentSumGrad.call((dout, indices)) }
}

/// The `i64` row of each entry of a row-sparse tensor, or -1 for an entry that adds to none.
#[primitive(inputs(x), no_grad(x), methods(row_indices()), sparse_inputs)]
pub struct RowTensorGetIndices {
    /// Whether to refuse a tensor whose entries are not each in a row of their own.
    #[default(false)]
    pub distinct: bool,
}

#[forward]
impl RowTensorGetIndices {
    fn handover(_x: &Abstract) -> Handover {
        Handover::Parts
    }

    fn infer(x: &Abstract) -> Result<Abstract> {
        part_of(x, Rows, Part::Indices)
    }

    fn array_kernel(&self, x: &Array) -> Result<Array> {
        let indices = x.part(Part::Indices)?;
        let mut rows = if self.distinct { indices.to_vec_of::<i64>()? } else { Vec::new() };
        rows.sort_unstable();
        let is_shared = rows.first().is_some_and(|&row| row < 0) || !rows.is_sorted_by(|a, b| a < b);
        ensure!(!is_shared, Value, "an entry that shares its row, or has none, has no gradient; use `to_dense`");
        Ok(indices)
    }
}

accessor! {
    /// The values of a row-sparse tensor, with a slice for each entry.
    ///
    /// A derivative through it is refused unless each entry has a row of its own.
    #[primitive(inputs(x), linear(x), methods(row_values()), sparse_inputs)]
    RowTensorGetValues, Tensor::from([2i64, 0]).row_tensor(Sample::floats([2, 2]), [4, 2]), Rows, Values
}

#[bprop("RowTensorGetValues")]
fn row_values(x: Node, dout: Node) -> Grads {
    Grads { x: RowTensorGetIndices { distinct: true }.call::<Node>(x).row_tensor(dout, x.shape()) }
}
