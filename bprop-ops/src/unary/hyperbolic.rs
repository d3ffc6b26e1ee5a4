//! Hyperbolic functions and their inverses.

use crate::prelude::*;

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
    Grads { x: TanhGrad.call((out, dout)) }
}

/// `dy * (1 - y^2)`: the gradient of [`Tanh`], from its output `y`.
#[primitive(inputs(y, dy), outputs(dx), linear(dy), methods())]
pub struct TanhGrad;

#[forward]
impl TanhGrad {
    fn element<T: Real>(y: T, dy: T) -> T {
        dy * y.mul_add(-y, T::ONE)
    }
}

#[bprop("TanhGrad")]
fn tanh_grad(y: Node, dy: Node, dout: Node) -> Grads {
    Grads { y: dout * dy * (-2.0 * y), dy: TanhGrad.call((y, dout)) }
}
