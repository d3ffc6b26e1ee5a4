//! Exponentials and logarithms.

use crate::prelude::*;

/// `e^x`.
#[primitive(inputs(x))]
pub struct Exp;

#[forward]
impl Exp {
    fn element<T: Real>(x: T) -> T {
        x.exp()
    }
}

#[bprop("Exp")]
fn exp(out: Node, dout: Node) -> Grads {
    Grads { x: dout * out }
}

/// The natural logarithm. At 0 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Log;

#[forward]
impl Log {
    fn element<T: Real>(x: T) -> T {
        x.ln()
    }
}

#[bprop("Log")]
fn log(x: Node, dout: Node) -> Grads {
    Grads { x: dout / x }
}

/// The hyperbolic tangent.
#[primitive(inputs(x))]
pub struct Tanh;

#[forward]
impl Tanh {
    fn element<T: Real>(x: T) -> T {
        x.tanh()
    }
}

#[bprop("Tanh")]
fn tanh(out: Node, dout: Node) -> Grads {
    Grads { x: dout * (1.0 - out * out) }
}
