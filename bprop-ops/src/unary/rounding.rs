//! Rounding to whole numbers and to decimal places.
//!
//! Each has a rule that gives zero, in place of `no_grad`, so that a straight-through estimator can override it.

use crate::prelude::*;

/// Rounds a float down, and keeps an integer. The gradient is zero, also at the jumps.
#[primitive(inputs(x))]
pub struct Floor;

#[forward]
impl Floor {
    fn element<T: Number>(x: T) -> T {
        if_float(x, Real::floor)
    }
}

#[bprop("Floor")]
fn floor(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

/// Rounds a float up, and keeps an integer. The gradient is zero, also at the jumps.
#[primitive(inputs(x))]
pub struct Ceil;

#[forward]
impl Ceil {
    fn element<T: Number>(x: T) -> T {
        if_float(x, Real::ceil)
    }
}

#[bprop("Ceil")]
fn ceil(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

/// Rounds a float toward zero, and keeps an integer. The gradient is zero, also at the jumps.
#[primitive(inputs(x))]
pub struct Trunc;

#[forward]
impl Trunc {
    fn element<T: Number>(x: T) -> T {
        if_float(x, Real::trunc)
    }
}

#[bprop("Trunc")]
fn trunc(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

/// Rounds to a number of decimal places; a tie goes to the even digit. The gradient is zero, also at the jumps.
///
/// An integer changes only for a negative number of places, and is then rounded as an `f64`.
#[primitive(inputs(x), methods(round(), round_to(decimals)))]
pub struct Round {
    /// The places to keep after the point. -1 rounds to tens, and so on.
    #[default(0)]
    pub decimals: i64,
}

#[forward]
impl Round {
    fn element<T: Number>(&self, x: T) -> T {
        if T::DTYPE.is_integer() && self.decimals < 0 {
            T::of(self.rounded(x.to_f64()))
        } else {
            if_float(x, |x| self.rounded(x))
        }
    }
}

#[bprop("Round")]
fn round(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}

impl Round {
    #[inline(always)]
    fn rounded<T: Real>(&self, x: T) -> T {
        let scale = T::of(10f64.powi(self.decimals.unsigned_abs().min(i32::MAX as u64) as i32));
        if self.decimals < 0 {
            let whole = (x / scale).round_ties_even();
            if x.is_infinite() {
                x
            } else if whole == T::ZERO {
                whole
            } else {
                whole * scale
            }
        } else {
            // A product that overflows has no digits left to drop.
            let scaled = x * scale;
            if scaled.is_finite() { scaled.round_ties_even() / scale } else { x }
        }
    }
}

#[inline(always)]
fn if_float<T: Number>(x: T, round: impl Fn(T::Quotient) -> T::Quotient) -> T {
    if T::DTYPE.is_float() { round(x.cast()).cast() } else { x }
}

/// `x - trunc(x)`, which has the sign of `x`, and is NaN at the infinities. The derivative is 1, also at the jumps.
#[primitive(inputs(x), domain(x = -0.9..0.9))]
pub struct Frac;

#[forward]
impl Frac {
    fn element<T: Real>(x: T) -> T {
        (x - x.trunc()).copysign(x)
    }
}

#[bprop("Frac")]
fn frac(dout: Node) -> Grads {
    Grads { x: dout }
}
