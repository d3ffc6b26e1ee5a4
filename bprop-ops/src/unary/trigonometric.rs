//! Circular functions and their inverses.

use super::hyperbolic::one_minus_square;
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

/// The tangent of an angle in radians.
#[primitive(inputs(x), domain(x = -1.2..1.2))]
pub struct Tan;

#[forward]
impl Tan {
    fn element<T: Real>(x: T) -> T {
        x.tan()
    }
}

#[bprop("Tan")]
fn tan(out: Node, dout: Node) -> Grads {
    Grads { x: dout * (1.0 + out * out) }
}

/// The inverse sine, in radians. Its derivative at -1 and at 1 is +inf.
#[primitive(inputs(x), domain(x = -0.8..0.8))]
pub struct Asin;

#[forward]
impl Asin {
    fn element<T: Real>(x: T) -> T {
        (x / x.mul_add(-x, T::ONE).sqrt()).atan()
    }
}

#[bprop("Asin")]
fn asin(x: Node, dout: Node) -> Grads {
    Grads { x: dout * one_minus_square(x).rsqrt() }
}

/// The inverse cosine, in radians. Its derivative at -1 and at 1 is -inf.
#[primitive(inputs(x), domain(x = -0.8..0.8), methods(acos()))]
pub struct ACos;

#[forward]
impl ACos {
    fn element<T: Real>(x: T) -> T {
        T::of(2.0) * ((T::ONE - x) / (T::ONE + x)).sqrt().atan()
    }
}

#[bprop("ACos")]
fn acos(x: Node, dout: Node) -> Grads {
    Grads { x: -dout * one_minus_square(x).rsqrt() }
}

/// The inverse tangent, in radians.
#[primitive(inputs(x))]
pub struct Atan;

#[forward]
impl Atan {
    fn element<T: Real>(x: T) -> T {
        x.atan()
    }
}

#[bprop("Atan")]
fn atan(x: Node, dout: Node) -> Grads {
    // Dividing twice by the root of `1 + x^2`, which can overflow.
    let root = x.hypot(1.0);
    Grads { x: dout / root / root }
}
