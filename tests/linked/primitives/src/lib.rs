//! Primitives whose rules are here, in `linked-rules`, or in both.

#![deny(missing_docs, warnings)]
#![forbid(unsafe_code)]

use bprop::prelude::*;

/// `factor * x³`. Its only rule is in the other crate.
#[primitive(inputs(x))]
pub struct Cube {
    /// Scales the result.
    #[default(1.0)]
    pub factor: f64,
}

#[forward]
impl Cube {
    fn element<T: Real>(&self, x: T) -> T {
        T::of(self.factor) * x * x * x
    }
}

/// `2 x`. Both crates give it a native rule.
#[primitive(inputs(x))]
pub struct Contested;

#[forward]
impl Contested {
    fn compose(x: Node) -> Node {
        x * 2.0
    }
}

/// The line of this crate's rule for [`Contested`].
pub const CONTESTED_LINE: u32 = line!() + 1;
#[bprop("Contested")]
fn contested(dout: Node) -> Grads {
    Grads { x: dout * 2.0 }
}

/// `3 x`. Its native rule is here, and its fallback is in the other crate.
#[primitive(inputs(x))]
pub struct Triple;

#[forward]
impl Triple {
    fn compose(x: Node) -> Node {
        x * 3.0
    }
}

#[bprop("Triple")]
fn triple(dout: Node) -> Grads {
    Grads { x: dout * 3.0 }
}
