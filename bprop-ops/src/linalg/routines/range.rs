//! Keeps the steps of a routine within the range of `f64`.

use std::ops::Mul;

/// Whether a product or quotient of a few such numbers is surely in range.
pub(super) fn is_moderate(value: f64) -> bool {
    (1e-75..1e75).contains(&value.abs())
}

/// The binary exponent of a number that is finite and not 0.
pub(super) fn exponent(value: f64) -> Option<i32> {
    (value.is_finite() && value != 0.0).then(|| libm::ilogb(value))
}

/// `factor * 2^exponent`, for long products.
#[derive(Clone, Copy)]
pub(super) struct Wide {
    pub(super) factor: f64,
    pub(super) exponent: i32,
}

impl Wide {
    pub(super) const ONE: Self = Self { factor: 1.0, exponent: 0 };

    fn new(value: f64, exponent: i32) -> Self {
        let (factor, more) = if is_moderate(value) { (value, 0) } else { libm::frexp(value) };
        Self { factor, exponent: exponent + more }
    }

    pub(super) fn value(self) -> f64 {
        if self.exponent == 0 { self.factor } else { libm::scalbn(self.factor, self.exponent) }
    }

    pub(super) fn shifted(self, by: i32) -> Self {
        Self { exponent: self.exponent + by, ..self }
    }
}

impl Mul<f64> for Wide {
    type Output = Self;

    fn mul(self, other: f64) -> Self {
        let other = Self::new(other, self.exponent);
        Self::new(self.factor * other.factor, other.exponent)
    }
}
