//! Powers and roots.

use crate::complex::Parts;
use crate::prelude::*;

/// The square root. Its derivative at 0 is +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0), instruction(sqrt))]
pub struct Sqrt;

#[forward]
impl Sqrt {
    fn element<T: Real>(x: T) -> T {
        x.sqrt()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).sqrt().joined()
    }
}

#[bprop("Sqrt", holomorphic)]
fn sqrt(out: Node, dout: Node) -> Grads {
    Grads { x: dout / (2.0 * out) }
}

/// `x * x`, for floats and integers.
#[primitive(inputs(x), instruction(square))]
pub struct Square;

#[forward]
impl Square {
    fn element<T: Number>(x: T) -> T {
        x.times(x)
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        x * x
    }
}

#[bprop("Square", holomorphic)]
fn square(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (2.0 * x) }
}

/// `1 / sqrt(x)`. At 0 it is +inf, with a derivative of -inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Rsqrt;

#[forward]
impl Rsqrt {
    fn element<T: Real>(x: T) -> T {
        x.sqrt().recip()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        1.0 / x.sqrt()
    }
}

#[bprop("Rsqrt", holomorphic)]
fn rsqrt(out: Node, dout: Node) -> Grads {
    Grads { x: -0.5 * dout * out * out * out }
}

/// `1 / x`. At +0 it is +inf, with a derivative of -inf.
#[primitive(inputs(x), domain(x = 0.3..3.0), instruction(reciprocal))]
pub struct Reciprocal;

#[forward]
impl Reciprocal {
    fn element<T: Real>(x: T) -> T {
        x.recip()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        1.0 / x
    }
}

#[bprop("Reciprocal", holomorphic)]
fn reciprocal(out: Node, dout: Node) -> Grads {
    Grads { x: -(dout * out * out) }
}
