//! Products and quotients that are 0 where the plain ones are not defined.

use crate::prelude::*;

/// `x * y`, but 0 where `y` is 0, even if `x` is infinite or NaN. The gradients are those of `x * y` everywhere.
#[primitive(inputs(x, y), outputs(out), linear(x), linear(y))]
pub struct MulNoNan;

#[forward]
impl MulNoNan {
    fn element<T: Real>(x: T, y: T) -> T {
        if y == T::ZERO { T::ZERO } else { x * y }
    }
}

#[bprop("MulNoNan", holomorphic)]
fn mul_no_nan(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

/// `x / y`, but 0 where `y` is 0. Both gradients are 0 there.
#[primitive(inputs(x, y), outputs(out), linear(x), domain(y = 0.5..2.0))]
pub struct DivNoNan;

#[forward]
impl DivNoNan {
    fn element<T: Real>(x: T, y: T) -> T {
        if y == T::ZERO { T::ZERO } else { x / y }
    }
}

#[bprop("DivNoNan")]
fn div_no_nan(y: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout.div_no_nan(y), y: -dout.div_no_nan(y) * out }
}

/// `x * log(y)`, but 0 where `x` is 0, unless `y` is NaN. Where both are 0, so are the gradients.
#[primitive(inputs(x, y), outputs(out), domain(y = 0.5..2.0))]
pub struct Xlogy;

#[forward]
impl Xlogy {
    fn element<T: Real>(x: T, y: T) -> T {
        if (x == T::ZERO) & !y.is_nan() { T::ZERO } else { x * y.ln() }
    }
}

#[bprop("Xlogy")]
fn xlogy(x: Node, y: Node, dout: Node) -> Grads {
    let y = both_zero(x, y).select(1.0, y);
    Grads { x: dout * y.log(), y: dout * (x / y) }
}

/// `x / y`, but 0 where both are 0. The gradients are 0 there too.
#[primitive(inputs(x, y), outputs(out), domain(y = 0.5..2.0))]
pub struct Xdivy;

#[forward]
impl Xdivy {
    fn element<T: Real>(x: T, y: T) -> T {
        if (x == T::ZERO) & (y == T::ZERO) { T::ZERO } else { x / y }
    }
}

#[bprop("Xdivy")]
fn xdivy(x: Node, y: Node, out: Node, dout: Node) -> Grads {
    let quotient = dout / both_zero(x, y).select(f64::INFINITY, y);
    Grads { x: quotient, y: -quotient * out }
}

pub(super) fn both_zero(x: Node, y: Node) -> Node {
    x.equal(0.0).logical_and(y.equal(0.0))
}
