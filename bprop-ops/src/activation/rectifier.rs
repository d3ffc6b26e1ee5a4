//! Rectifiers: two or three straight pieces.

use crate::prelude::*;

/// `max(x, 0)`, for floats and integers. The gradient at 0 is 0.
#[primitive(inputs(x), methods(relu()))]
pub struct ReLU;

#[forward]
impl ReLU {
    fn element<T: Number>(x: T) -> T {
        if x <= T::ZERO { T::ZERO } else { x }
    }
}

#[bprop("ReLU")]
fn relu(out: Node, dout: Node) -> Grads {
    Grads { x: ReluGrad.call((dout, out)) }
}

/// 0 where `x <= 0`, and `dy` elsewhere: the gradient of [`ReLU`], from its input or its output.
#[primitive(inputs(dy, x), outputs(dx), linear(dy), methods())]
pub struct ReluGrad;

#[forward]
impl ReluGrad {
    fn element<T: Real>(dy: T, x: T) -> T {
        if x <= T::ZERO { T::ZERO } else { dy }
    }
}

#[bprop("ReluGrad")]
fn relu_grad(x: Node, dout: Node) -> Grads {
    Grads { dy: ReluGrad.call((dout, x)), x: x.out_zeros() }
}
