//! Exponentials and logarithms.

use crate::complex::Parts;
use crate::prelude::*;

/// `e^x`.
#[primitive(inputs(x))]
pub struct Exp;

#[forward]
impl Exp {
    fn element<T: Real>(x: T) -> T {
        x.exp()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).exp().joined()
    }
}

#[bprop("Exp", holomorphic)]
fn exp(out: Node, dout: Node) -> Grads {
    Grads { x: dout * out }
}

/// The natural logarithm. At 0 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.2..3.0))]
pub struct Log;

#[forward]
impl Log {
    fn element<T: Real>(x: T) -> T {
        x.ln()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).log().joined()
    }
}

#[bprop("Log", holomorphic)]
fn log(x: Node, dout: Node) -> Grads {
    Grads { x: dout / x }
}

/// `e^x - 1`, accurate near 0.
#[primitive(inputs(x))]
pub struct Expm1;

#[forward]
impl Expm1 {
    fn element<T: Real>(x: T) -> T {
        x.exp_m1()
    }
}

#[bprop("Expm1")]
fn expm1(x: Node, dout: Node) -> Grads {
    // `out + 1` would lose every digit far below 0.
    Grads { x: dout * x.exp() }
}

/// `log(1 + x)`, accurate near 0. At -1 it is -inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = -0.7..3.0))]
pub struct Log1p;

#[forward]
impl Log1p {
    fn element<T: Real>(x: T) -> T {
        x.ln_1p()
    }
}

#[bprop("Log1p")]
fn log1p(x: Node, dout: Node) -> Grads {
    Grads { x: dout / (1.0 + x) }
}

/// `log(z / (1 - z))`, where `z` is `x` clamped to `[eps, 1 - eps]`.
///
/// The gradient is 0 strictly outside that range. Without a clamp, 0 and 1 give -inf and +inf, with a derivative of
/// +inf.
#[primitive(inputs(x), domain(x = 0.1..0.9), methods(logit(), logit_clamped(eps)))]
pub struct Logit {
    /// How far `z` stays from 0 and 1. A negative value turns the clamp off.
    #[default(-1.0)]
    pub eps: f64,
}

#[forward]
impl Logit {
    fn element<T: Real>(&self, x: T) -> T {
        let (low, high) =
            if self.eps < 0.0 { (T::NEG_INFINITY, T::INFINITY) } else { (T::of(self.eps), T::of(1.0 - self.eps)) };
        // The upper end mirrors the lower, since `1 - eps` loses the digits of `eps`, or all of it.
        let is_high = (x >= low) & ((x > high) | ((x == T::ONE) & (self.eps > 0.0)));
        let z = if (x < low) | is_high { low } else { x };
        // The second form keeps its digits around 1/2, where the result passes through 0.
        let (plain, centred) = ((z / (T::ONE - z)).ln(), ((z + z - T::ONE) / (T::ONE - z)).ln_1p());
        let value = if z < T::of(0.25) { plain } else { centred };
        if is_high { -value } else { value }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { eps: 0.2 }, Tensor::from_vec([4], vec![0.1, 0.3, 0.6, 1.5]))]
    }
}

#[bprop("Logit")]
fn logit(x: Node, eps: f64, dout: Node) -> Grads {
    let variance = x * (1.0 - x);
    let is_high = if eps > 0.0 { x.greater(1.0 - eps).logical_or(x.equal(1.0)) } else { x.greater(1.0) };
    let clamped = || x.less(eps).logical_or(is_high).select(f64::INFINITY, variance);
    Grads { x: dout / if eps < 0.0 { variance } else { clamped() } }
}
