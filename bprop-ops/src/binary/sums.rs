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
        [1, 3].sampled(|count| Sample::new(Self, (0..count).map(|_| Sample::floats([2, 3])).collect::<Vec<_>>()))
    }
}

#[bprop("AddN", complex)]
fn add_n(xs: &[Node], dout: Node) -> Grads {
    Grads { xs: vec![dout; xs.len()] }
}

/// `log(exp(x) + exp(y))`, without overflow. An input of -inf gets a gradient of 0, also when both are -inf.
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
    Grads { x: dout * lead(x, y).sigmoid(), y: dout * lead(y, x).sigmoid() }
}

/// `x - y` for the logarithms of two terms of a sum. A term of -inf trails every other, and two of +inf are level.
pub(crate) fn lead(x: Node, y: Node) -> Node {
    x.equal(y).logical_and(x.is_inf()).select(x.minimum(0.0), x - y)
}

/// `x + weight * (end - x)`, which is exact at weights 0 and 1. `weight` may lie outside `[0, 1]`.
#[primitive(inputs(x, end, weight), outputs(out), linear(x, end))]
pub struct Lerp;

#[forward]
impl Lerp {
    fn element<T: Real>(x: T, end: T, weight: T) -> T {
        let (nearer, step) = if weight < T::of(0.5) { (x, weight) } else { (end, weight - T::ONE) };
        // The distance between the ends may overflow, or one may be infinite.
        let part = |share: T, point: T| if (share == T::ZERO) & point.is_infinite() { share } else { share * point };
        let mixed = part(T::ONE - weight, x) + part(weight, end);
        if (end - x).is_finite() { step.mul_add(end - x, nearer) } else { mixed }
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
        if !T::DTYPE.is_float() {
            return x.plus(value.times(x1).times(x2));
        }
        let (first, last) = factors::<T::Quotient>(value.cast(), x1.cast());
        (x.cast::<T::Quotient>() + first * x2.cast() * last).cast()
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
        let (first, last) = factors(value, x1);
        x + first / x2 * last
    }
}

#[bprop("Addcdiv")]
fn addcdiv(x1: Node, x2: Node, value: Node, dout: Node) -> Grads {
    let over_x2 = |a: Node, b: Node| dout.scalar_like(0.0).addcdiv(a, x2, b);
    let scaled = over_x2(dout, value);
    Grads { x: dout, x1: scaled, x2: -over_x2(scaled, x1), value: over_x2(dout, x1) }
}

/// `a * b` as two factors between which a third can be applied, so that no step is out of range unless the result is.
#[inline(always)]
fn factors<T: Real>(a: T, b: T) -> (T, T) {
    let product = a * b;
    let apart = if (a.abs() > b.abs()) == product.is_infinite() { (a, b) } else { (b, a) };
    if product.is_finite() & (product.abs() >= T::MIN_POSITIVE) { (product, T::ONE) } else { apart }
}
