//! Activations that multiply `x` by a smooth gate between 0 and 1.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use crate::prelude::*;

// Since `(1 + tanh(u)) / 2 = sigmoid(2u)`, the gate of GeLU is `sigmoid(LINEAR x + CUBIC x^3)`.
const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
const CUBIC: f64 = 0.044715 * LINEAR;

/// Beyond ±this every gate is exactly 0 or 1. `x` is clamped to it wherever it could meet `0 * inf`.
const SATURATED: f64 = 1000.0;

/// The Gaussian error linear unit in its tanh form, `0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))`.
#[primitive(inputs(x), methods(gelu()))]
pub struct GeLU;

#[forward]
impl GeLU {
    fn element<T: Real>(x: T) -> T {
        gated(x, gelu_logit(x).sigmoid())
    }
}

#[bprop("GeLU")]
fn gelu(x: Node, dout: Node) -> Grads {
    Grads { x: GeLUGrad.call((dout, x)) }
}

/// `dy` times the derivative of [`GeLU`] at `x`.
#[primitive(inputs(dy, x), outputs(dx), linear(dy), methods())]
pub struct GeLUGrad;

#[forward]
impl GeLUGrad {
    fn element<T: Real>(dy: T, x: T) -> T {
        let x = clamp(x);
        dy * gated_slope(gelu_logit(x), x * x.square().mul_add(T::of(3.0 * CUBIC), T::of(LINEAR)))
    }
}

#[bprop("GeLUGrad")]
fn gelu_grad(dy: Node, x: Node, dout: Node) -> Grads {
    let t = clamped(x);
    let (logit, rate) = (t * (LINEAR + CUBIC * t * t), LINEAR + 3.0 * CUBIC * t * t);
    let curvature = gated_curvature(logit, 2.0 * rate + 6.0 * CUBIC * t * t, t * rate * rate);
    Grads { dy: GeLUGrad.call((dout, x)), x: dout * dy * curvature }
}

/// `x * sigmoid(x)`, also called swish.
#[primitive(inputs(x), methods(silu()))]
pub struct SiLU;

#[forward]
impl SiLU {
    fn element<T: Real>(x: T) -> T {
        gated(x, x.sigmoid())
    }
}

#[bprop("SiLU")]
fn silu(x: Node, dout: Node) -> Grads {
    Grads { x: SiLUGrad.call((dout, x)) }
}

/// `dy` times the derivative of [`SiLU`] at `x`.
#[primitive(inputs(dy, x), outputs(dx), linear(dy), methods())]
pub struct SiLUGrad;

#[forward]
impl SiLUGrad {
    fn element<T: Real>(dy: T, x: T) -> T {
        dy * gated_slope(clamp(x), clamp(x))
    }
}

#[bprop("SiLUGrad")]
fn silu_grad(dy: Node, x: Node, dout: Node) -> Grads {
    let t = clamped(x);
    Grads { dy: SiLUGrad.call((dout, x)), x: dout * dy * gated_curvature(t, t.scalar_like(2.0), t) }
}

/// The factor that brings the logistic function closest to the normal distribution function.
const NORMAL_FIT: f64 = 1.702;

/// `x * sigmoid(1.702 x)`, an approximation of [`GeLU`].
#[primitive(inputs(x), methods(fast_gelu()))]
pub struct FastGeLU;

#[forward]
impl FastGeLU {
    fn element<T: Real>(x: T) -> T {
        gated(x, (x * T::of(NORMAL_FIT)).sigmoid())
    }
}

#[bprop("FastGeLU")]
fn fast_gelu(x: Node, dout: Node) -> Grads {
    Grads { x: SiLUGrad.call((dout, NORMAL_FIT * x)) }
}

/// `a * sigmoid(a) * b`, where `a` and `b` are the first and the second half of `x` along an axis.
#[primitive(inputs(x), methods(swiglu(dim)))]
pub struct Swiglu {
    /// The axis, which may be negative. Its extent must be even.
    #[default(-1)]
    pub dim: i64,
}

#[forward]
impl Swiglu {
    fn compose(&self, x: Node) -> Node {
        let [a, b] = x.split(self.dim, 2usize).array();
        a.silu() * b
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dim: 0 }, Sample::floats([4, 2]))]
    }
}

#[bprop("Swiglu")]
fn swiglu(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `x * tanh(softplus(x))`.
#[primitive(inputs(x))]
pub struct Mish;

#[forward]
impl Mish {
    fn element<T: Real>(x: T) -> T {
        // The gate is `n / (n + 2)` with `n = (1 + e^x)^2 - 1`, and rounds to 1 from 20 on.
        let (two, e) = (T::of(2.0), x.minimum(T::of(20.0)).exp());
        let n = e * (e + two);
        gated(x, n / (n + two))
    }
}

#[bprop("Mish")]
fn mish(x: Node, dout: Node) -> Grads {
    let t = clamped(x);
    let gate = t.softplus().tanh();
    Grads { x: dout * (gate + TanhGrad.call((gate, t * t.sigmoid()))) }
}

/// `x * gate`, which is 0 at -inf.
#[inline(always)]
pub(super) fn gated<T: Real>(x: T, gate: T) -> T {
    (if x < T::of(-SATURATED) { T::of(-SATURATED) } else { x }) * gate
}

#[inline(always)]
fn gelu_logit<T: Real>(x: T) -> T {
    x * x.square().mul_add(T::of(CUBIC), T::of(LINEAR))
}

/// The derivative of `x * sigmoid(z)`, from `z` and `x z'`, with one exponential and one division.
#[inline(always)]
fn gated_slope<T: Real>(logit: T, stretch: T) -> T {
    let odds = (-logit.abs()).exp();
    let larger = (T::ONE + odds).recip();
    let smaller = odds * larger;
    (larger * smaller).mul_add(stretch, if logit < T::ZERO { smaller } else { larger })
}

/// The second derivative of `x * sigmoid(z)`, from `z`, `2 z' + x z''` and `x z'^2`.
fn gated_curvature(logit: Node, even: Node, odd: Node) -> Node {
    let (open, closed) = (logit.sigmoid(), (-logit).sigmoid());
    open * closed * (even + odd * (closed - open))
}

#[inline(always)]
fn clamp<T: Real>(x: T) -> T {
    let limit = T::of(SATURATED);
    if x.abs() > limit { limit.copysign(x) } else { x }
}

fn clamped(x: Node) -> Node {
    x.maximum(-SATURATED).minimum(SATURATED)
}
