//! The logistic function and its logarithms.

use crate::prelude::*;

/// `1 / (1 + exp(-x))`, without overflow.
#[primitive(inputs(x))]
pub struct Sigmoid;

#[forward]
impl Sigmoid {
    fn element<T: Real>(x: T) -> T {
        x.sigmoid()
    }
}

#[bprop("Sigmoid")]
fn sigmoid(out: Node, dout: Node) -> Grads {
    Grads { x: SigmoidGrad.call((out, dout)) }
}

/// `dy * y * (1 - y)`: the gradient of [`Sigmoid`], from its output `y`.
#[primitive(inputs(y, dy), outputs(dx), linear(dy), methods())]
pub struct SigmoidGrad;

#[forward]
impl SigmoidGrad {
    fn element<T: Real>(y: T, dy: T) -> T {
        dy * (y * (T::ONE - y))
    }
}

#[bprop("SigmoidGrad")]
fn sigmoid_grad(y: Node, dy: Node, dout: Node) -> Grads {
    Grads { y: dout * dy * (1.0 - 2.0 * y), dy: SigmoidGrad.call((y, dout)) }
}

/// `log(1 + exp(x))`, without overflow, and with no switch to `x` above a threshold.
#[primitive(inputs(x))]
pub struct Softplus;

#[forward]
impl Softplus {
    fn element<T: Real>(x: T) -> T {
        log_one_plus_exp(x)
    }
}

#[bprop("Softplus")]
fn softplus(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.sigmoid() }
}

/// `log(sigmoid(x))`, without overflow or underflow.
#[primitive(inputs(x))]
pub struct LogSigmoid;

#[forward]
impl LogSigmoid {
    fn element<T: Real>(x: T) -> T {
        -log_one_plus_exp(-x)
    }
}

#[bprop("LogSigmoid")]
fn log_sigmoid(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (-x).sigmoid() }
}

#[inline(always)]
fn log_one_plus_exp<T: Real>(x: T) -> T {
    (if x > T::ZERO { x } else { T::ZERO }) + (-x.abs()).exp().ln_1p()
}
