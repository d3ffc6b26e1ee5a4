//! Circular functions and their inverses.

use crate::prelude::*;

/// The sine of an angle in radians.
#[primitive(inputs(x))]
pub struct Sin;

#[forward]
impl Sin {
    fn element<T: Real>(x: T) -> T {
        x.sin()
    }
}

#[bprop("Sin")]
fn sin(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.cos() }
}

/// The cosine of an angle in radians.
#[primitive(inputs(x))]
pub struct Cos;

#[forward]
impl Cos {
    fn element<T: Real>(x: T) -> T {
        x.cos()
    }
}

#[bprop("Cos")]
fn cos(x: Node, dout: Node) -> Grads {
    Grads { x: -(dout * x.sin()) }
}
