//! The logistic function and its relatives.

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

/// `x / (1 + abs(x))`. The derivative at 0 is 1.
#[primitive(inputs(x))]
pub struct Softsign;

#[forward]
impl Softsign {
    fn element<T: Real>(x: T) -> T {
        if x.is_infinite() { T::ONE.copysign(x) } else { x / (T::ONE + x.abs()) }
    }
}

#[bprop("Softsign")]
fn softsign(x: Node, dout: Node) -> Grads {
    let root = (1.0 + x.abs()).reciprocal();
    Grads { x: dout * root * root }
}

/// The gated linear unit: `a * sigmoid(b)`, where `a` and `b` are the two halves of `x` along an axis.
#[primitive(inputs(x), methods(glu(axis)))]
pub struct GLU {
    /// The axis, which may be negative. Its extent must be even.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl GLU {
    fn compose(&self, x: Node) -> Result<Node> {
        ensure!(x.dtype().is_float(), Type, "takes f32 or f64, not {}", x.dtype());
        halves(x, self.axis).map(|(a, b)| a * b.sigmoid())
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, Sample::floats([2, 4])))
    }
}

#[bprop("GLU")]
fn glu(x: Node, axis: i64, dout: Node) -> Result<Grads> {
    let (a, b) = halves(x, axis)?;
    let gate = b.sigmoid();
    Ok(Grads { x: Concat { axis }.call([dout * gate, dout * (a * gate * (-b).sigmoid())]) })
}

fn halves(x: Node, axis: i64) -> Result<(Node, Node)> {
    let extent = x.shape()[x.shape().axis(axis)?];
    ensure!(extent.is_multiple_of(2), Value, "axis {axis} of shape {:?} has an odd extent", x.shape());
    let parts = SplitV { size_splits: vec![extent as i64 / 2; 2], split_dim: axis, num_split: 2 }.call(x);
    Ok((parts[0], parts[1]))
}
