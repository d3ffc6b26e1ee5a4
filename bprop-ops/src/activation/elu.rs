//! Exponential linear units: straight right of 0, and level far to its left.

use crate::prelude::*;

/// `x` for `x > 0`, and `alpha * (exp(x) - 1)` otherwise. The derivative at 0 is `alpha`.
#[primitive(inputs(x), methods(elu(alpha)))]
pub struct Elu {
    /// How far below 0 the function levels off.
    #[default(1.0)]
    pub alpha: f64,
}

#[forward]
impl Elu {
    fn element<T: Real>(&self, x: T) -> T {
        unit(x, x, self.alpha)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { alpha: -0.7 }, Sample::floats([8]))]
    }
}

#[bprop("Elu")]
fn elu(x: Node, alpha: f64, dout: Node) -> Grads {
    Grads { x: dout * slope(x, alpha) }
}

const SELU_SCALE: f64 = 1.0507009873554805;
const SELU_ALPHA: f64 = 1.6732632423543772;

/// The self-normalising unit: 1.0507009873554805 times [`Elu`] with an `alpha` of 1.6732632423543772.
///
/// The derivative at 0 is the product of the two.
#[primitive(inputs(x), methods(selu()))]
pub struct SeLU;

#[forward]
impl SeLU {
    fn element<T: Real>(x: T) -> T {
        T::of(SELU_SCALE) * unit(x, x, SELU_ALPHA)
    }
}

#[bprop("SeLU")]
fn selu(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (SELU_SCALE * slope(x, SELU_ALPHA)) }
}

/// `x` for `x > 0`, and `alpha * (exp(x / alpha) - 1)` otherwise. The derivative at 0 is 1.
#[primitive(inputs(x), methods(celu(alpha)))]
pub struct CeLU {
    /// How far below 0 the function levels off. It must be positive.
    #[default(1.0)]
    pub alpha: f64,
}

#[forward]
impl CeLU {
    fn validate(&self, _x: &Abstract) -> Result<()> {
        ensure!(self.alpha > 0.0, Value, "`alpha` must be positive, not {}", self.alpha);
        Ok(())
    }

    fn element<T: Real>(&self, x: T) -> T {
        unit(x, x / T::of(self.alpha), self.alpha)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { alpha: 0.7 }, Sample::floats([8]))]
    }
}

#[bprop("CeLU")]
fn celu(x: Node, alpha: f64, dout: Node) -> Grads {
    Grads { x: dout * slope(x / alpha, 1.0) }
}

#[inline(always)]
fn unit<T: Real>(x: T, exponent: T, alpha: f64) -> T {
    let left = T::of(alpha) * exponent.exp_m1();
    if x > T::ZERO { x } else { left }
}

/// 1 for `x > 0`, and `alpha * exp(x)` otherwise. The exponential never sees an `x` at which it could overflow.
fn slope(x: Node, alpha: f64) -> Node {
    let positive = x.greater(0.0);
    positive.select(1.0, alpha * positive.select(0.0, x).exp())
}
