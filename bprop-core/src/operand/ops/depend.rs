//! An order among calls that no data gives.

use crate::kernel::arrays::Handover;
use crate::{Abstract, Node, Sample, bprop, forward, primitive};

/// `x`, once each of `after` has been computed. Those get no gradient.
#[primitive(inputs(x, after..), no_grad(after), linear(x), sparse_inputs)]
pub struct Depend;

#[forward]
impl Depend {
    fn handover(_x: &Abstract, _after: &[Abstract]) -> Handover {
        Handover::Fence
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2]), Sample::floats([3])))]
    }
}

#[bprop("Depend", native, fallback, complex)]
fn depend(dout: Node) -> Grads {
    Grads { x: dout }
}
