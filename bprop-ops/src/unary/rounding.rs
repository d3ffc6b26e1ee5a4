//! Rounding to whole numbers and to decimal places.

use crate::prelude::*;

/// Rounds a float down. The gradient is zero, also at the jumps.
#[primitive(inputs(x), no_grad(x))]
pub struct Floor;

#[forward]
impl Floor {
    fn element<T: Real>(x: T) -> T {
        x.floor()
    }
}

/// Rounds a float up. The gradient is zero, also at the jumps.
#[primitive(inputs(x), no_grad(x))]
pub struct Ceil;

#[forward]
impl Ceil {
    fn element<T: Real>(x: T) -> T {
        x.ceil()
    }
}

/// Rounds a float toward zero. The gradient is zero, also at the jumps.
#[primitive(inputs(x), no_grad(x))]
pub struct Trunc;

#[forward]
impl Trunc {
    fn element<T: Real>(x: T) -> T {
        x.trunc()
    }
}

/// Rounds a float to a number of decimal places; a tie goes to the even digit. The gradient is zero, also at the jumps.
#[primitive(inputs(x), no_grad(x), methods(round(), round_to(decimals)))]
pub struct Round {
    /// The places to keep after the point. -1 rounds to tens, and so on.
    #[default(0)]
    pub decimals: i64,
}

#[forward]
impl Round {
    fn element<T: Real>(&self, x: T) -> T {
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
