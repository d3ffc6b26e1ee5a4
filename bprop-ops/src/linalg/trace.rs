//! The trace.

use crate::prelude::*;

/// The sum of the main diagonal of a matrix of floats or integers, which has rank 2 and need not be square.
#[primitive(inputs(x), linear(x))]
pub struct Trace;

#[forward]
impl Trace {
    fn compose(x: Node) -> Result<Node> {
        ensure!(x.rank() == 2, Value, "`x` must have rank 2, not shape {:?}", x.shape());
        let diagonal: Node = Diagonal::default().call(x);
        Ok(diagonal.sum())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 3]))]
    }
}

#[bprop("Trace")]
fn trace(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
