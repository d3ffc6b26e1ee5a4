//! Circular functions and their inverses.

use super::hyperbolic::{one_minus_square, root_of_one_plus_square};
use crate::complex::Parts;
use crate::prelude::*;

/// The sine of an angle in radians.
#[primitive(inputs(x))]
pub struct Sin;

#[forward]
impl Sin {
    fn element<T: Real>(x: T) -> T {
        x.sin()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).sin().joined()
    }
}

#[bprop("Sin", holomorphic)]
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

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).cos().joined()
    }
}

#[bprop("Cos", holomorphic)]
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

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).tan().joined()
    }
}

#[bprop("Tan", holomorphic)]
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

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).asin().joined()
    }
}

#[bprop("Asin", holomorphic)]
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

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).acos().joined()
    }
}

#[bprop("ACos", holomorphic)]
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

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).atan().joined()
    }
}

#[bprop("Atan", holomorphic)]
fn atan(x: Node, dout: Node) -> Grads {
    // Dividing twice by the root of `1 + x^2`, which can overflow.
    let root = root_of_one_plus_square(x);
    Grads { x: dout / root / root }
}
