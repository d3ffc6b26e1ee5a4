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

/// `e^x - 1`, accurate near 0.
#[primitive(inputs(x))]
pub struct Expm1;

#[forward]
impl Expm1 {
    fn element<T: Real>(x: T) -> T {
        x.exp_m1()
    }
}

#[bprop("Expm1")]
fn expm1(x: Node, dout: Node) -> Grads {
    // `out + 1` would lose every digit far below 0.
    Grads { x: dout * x.exp() }
}

/// `log(1 + x)`, accurate near 0. At -1 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = -0.7..3.0))]
pub struct Log1p;

#[forward]
impl Log1p {
    fn element<T: Real>(x: T) -> T {
        x.ln_1p()
    }
}

#[bprop("Log1p")]
fn log1p(x: Node, dout: Node) -> Grads {
    Grads { x: dout / (1.0 + x) }
}
