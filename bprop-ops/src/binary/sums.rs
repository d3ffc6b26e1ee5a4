//! Sums of several terms.

use crate::prelude::*;

/// The sum of one or more tensors of one shape and dtype, floats or integers. Nothing broadcasts.
#[primitive(inputs(xs..), outputs(out), linear(xs))]
pub struct AddN;

#[forward]
impl AddN {
    fn compose(xs: Vec<Node>) -> Result<Node> {
        let first = xs.first().ok_or_else(|| error!(Value, "needs at least one tensor"))?.meta()?;
        ensure!(first.dtype() != DType::Bool, Type, "takes floats or integers, not {first}");
        for x in &xs {
            let x = x.meta()?;
            ensure!(x.dtype() == first.dtype(), Type, "the dtypes of {first} and {x} differ");
            ensure!(x.shape() == first.shape(), Value, "the shapes of {first} and {x} differ");
        }
        Ok(xs[1..].iter().fold(xs[0], |sum, x| sum + x))
    }

    fn samples() -> Vec<Sample> {
        [1, 3].map(|count| Sample::new(Self, (0..count).map(|_| Sample::floats([2, 3])).collect::<Vec<_>>())).into()
    }
}

#[bprop("AddN")]
fn add_n(xs: &[Node], dout: Node) -> Grads {
    Grads { xs: vec![dout; xs.len()] }
}

/// `log(exp(x) + exp(y))`, without overflow. An input of -inf beside a finite one gets a gradient of 0.
#[primitive(inputs(x, y), outputs(out))]
pub struct LogAddExp;

#[forward]
impl LogAddExp {
    fn element<T: Real>(x: T, y: T) -> T {
        // Equal infinities have no difference.
        let gap = if x == y { T::ZERO } else { (x - y).abs() };
        x.maximum(y) + (-gap).exp().ln_1p()
    }
}

#[bprop("LogAddExp")]
fn log_add_exp(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * (x - y).sigmoid(), y: dout * (y - x).sigmoid() }
}

/// `x + weight * (end - x)`, which is exact at weights 0 and 1. `weight` may lie outside `[0, 1]`.
#[primitive(inputs(x, end, weight), outputs(out), linear(x, end))]
pub struct Lerp;

#[forward]
impl Lerp {
    fn element<T: Real>(x: T, end: T, weight: T) -> T {
        let (nearer, step) = if weight < T::of(0.5) { (x, weight) } else { (end, weight - T::ONE) };
        step.mul_add(end - x, nearer)
    }
}

#[bprop("Lerp")]
fn lerp(x: Node, end: Node, weight: Node, dout: Node) -> Grads {
    Grads { x: dout * (1.0 - weight), end: dout * weight, weight: dout * (end - x) }
}

/// `x + value * x1 * x2`, for floats and integers.
#[primitive(inputs(x, x1, x2, value), outputs(out), linear(x, x1), linear(x, value), linear(x, x2))]
pub struct Addcmul;

#[forward]
impl Addcmul {
    fn element<T: Number>(x: T, x1: T, x2: T, value: T) -> T {
        x.plus(value.times(x1).times(x2))
    }
}

#[bprop("Addcmul")]
fn addcmul(x1: Node, x2: Node, value: Node, dout: Node) -> Grads {
    Grads { x: dout, x1: dout * value * x2, x2: dout * value * x1, value: dout * x1 * x2 }
}

/// `x + value * x1 / x2`, for floats.
#[primitive(inputs(x, x1, x2, value), outputs(out), linear(x, x1), linear(x, value), domain(x2 = 0.5..2.0))]
pub struct Addcdiv;

#[forward]
impl Addcdiv {
    fn element<T: Real>(x: T, x1: T, x2: T, value: T) -> T {
        x + value * x1 / x2
    }
}

#[bprop("Addcdiv")]
fn addcdiv(x1: Node, x2: Node, value: Node, dout: Node) -> Grads {
    let (scaled, ratio) = (dout * value / x2, x1 / x2);
    Grads { x: dout, x1: scaled, x2: -scaled * ratio, value: dout * ratio }
}
