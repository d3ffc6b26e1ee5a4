//! Row-sparse gradients.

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
