//! The normalised sinc function and its derivatives.

use std::f64::consts::PI;

use super::series::{infer_with_order, map};
use crate::prelude::*;

/// `sin(pi x) / (pi x)`, and 1 at 0, where it is smooth. Its derivatives are accurate close to 0 as well.
#[primitive(inputs(x))]
pub struct Sinc;

#[forward]
impl Sinc {
    fn element<T: Real>(x: T) -> T {
        // Below this the value rounds to 1, and a subnormal angle would lose digits.
        if x.abs() < T::EPSILON { T::ONE } else { sin_cos_pi(x).0 / (T::of(PI) * x) }
    }
}

#[bprop("Sinc")]
fn sinc(x: Node, dout: Node) -> Grads {
    Grads { x: dout * SincDerivative { order: 1 }.call(x) }
}

/// A derivative of [`Sinc`].
#[primitive(inputs(x), batch(stack(x)), methods())]
pub struct SincDerivative {
    /// The order of the derivative, at most 170.
    pub order: usize,
}

#[forward]
impl SincDerivative {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_with_order(x, self.order)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        match self.order {
            1 => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| derivative(1, x),
            ),
            order => map(&x, &mut y, |x| T::of(derivative(order, x.to_f64()))),
        }
    }

    fn samples() -> Vec<Sample> {
        [0, 1, 2].sampled(|order| Sample::new(Self { order }, Tensor::from_vec([4], vec![-2.4, 0.0, 0.4, 0.8])))
    }
}

#[bprop("SincDerivative")]
fn sinc_derivative(x: Node, order: usize, dout: Node) -> Grads {
    Grads { x: dout * SincDerivative { order: order + 1 }.call(x) }
}

/// `sin(pi x)` and `cos(pi x)`. Whole half turns are taken off first, which is exact.
#[inline(always)]
fn sin_cos_pi<T: Real>(x: T) -> (T, T) {
    let whole = x.round_ties_even();
    let (rest, turns) = (if x.is_infinite() { T::ZERO } else { x - whole }, whole * T::of(0.5));
    let sign = if turns.floor() == turns { T::ONE } else { -T::ONE };
    // The cosine of a rounded right angle would not be 0.
    (sign * (T::of(PI) * rest).sin(), sign * (T::of(PI) * (T::of(0.5) - rest.abs())).sin())
}

/// The derivatives `f(n)` of `sin(z) / z` obey `z f(n) + n f(n - 1) = sin(z + n pi / 2)`. Errors die out upward while
/// `n < |z|`, and downward while `n > |z|`.
#[inline(always)]
fn derivative<T: Real>(order: usize, x: T) -> T {
    let (z, (sin, cos)) = (T::of(PI) * x, sin_cos_pi(x));
    let waves = [sin, cos, -sin, -cos];
    let (mut upward, mut downward) = (sin / z, T::ZERO);
    for n in 1..order + 1 {
        upward = upward.mul_add(T::of(-(n as f64)), waves[n % 4]) / z;
    }
    for n in (order + 1..3 * order + 23).rev() {
        downward = downward.mul_add(-z, waves[n % 4]) * T::of(1.0 / n as f64);
    }
    T::of(PI.powi(order as i32)) * if z.abs() < T::of(order as f64 + 1.0) { downward } else { upward }
}
