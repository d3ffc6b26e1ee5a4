//! The primitive that changes nothing.

use bprop::kernel::arrays::Handover;

use crate::prelude::*;

/// `x` itself, of any dtype, without a copy.
#[primitive(inputs(x), linear(x))]
pub struct Identity;

#[forward]
impl Identity {
    fn view(x: View) -> View {
        x
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 3]))]
    }
}

#[bprop("Identity", complex)]
fn identity(dout: Node) -> Grads {
    Grads { x: dout }
}

/// `x` as a constant: derivatives of every order through it are zero.
#[primitive(inputs(x), no_grad(x), sparse_inputs)]
pub struct StopGradient;

#[forward]
impl StopGradient {
    fn handover(_x: &Abstract) -> Handover {
        Handover::Input
    }
}
