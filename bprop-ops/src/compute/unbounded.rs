//! Floats whose exponent has no bounds, for a product that is in range although its steps are not.

use std::ops::{Add, Mul};

use crate::prelude::*;

/// `value` times 2 to the `exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Unbounded {
    value: f64,
    exponent: i64,
}

impl Unbounded {
    pub(crate) const ZERO: Self = Self { value: 0.0, exponent: 0 };
    pub(crate) const ONE: Self = Self { value: 1.0, exponent: 0 };

    #[inline]
    pub(crate) fn rounded<T: Element>(self) -> T {
        T::of(self.at_exponent(0))
    }

    #[inline]
    fn at_exponent(self, exponent: i64) -> f64 {
        match self.exponent - exponent {
            0 => self.value,
            shift => libm::scalbn(self.value, shift.clamp(-1 << 16, 1 << 16) as i32),
        }
    }

    /// The same number with a value from 1/2 to 1, if it has one.
    #[cold]
    fn normalized(self) -> Self {
        let (value, shift) = libm::frexp(self.value);
        Self { value, exponent: self.exponent + i64::from(shift) }
    }
}

impl<T: Element> From<T> for Unbounded {
    #[inline]
    fn from(value: T) -> Self {
        Self { value: value.to_f64(), exponent: 0 }
    }
}

impl Mul for Unbounded {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let stays = (self.value * other.value).is_normal() || self.value == 0.0 || other.value == 0.0;
        let (a, b) = if stays { (self, other) } else { (self.normalized(), other.normalized()) };
        Self { value: a.value * b.value, exponent: a.exponent + b.exponent }
    }
}

impl Add for Unbounded {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let value = self.value + other.value;
        match (self.value, other.value) {
            (_, 0.0) => Self { value, ..self },
            (0.0, _) => other,
            _ if self.exponent == other.exponent && value.is_finite() => Self { value, ..self },
            _ => {
                let (a, b) = (self.normalized(), other.normalized());
                let exponent = a.exponent.max(b.exponent);
                Self { value: a.at_exponent(exponent) + b.at_exponent(exponent), exponent }
            }
        }
    }
}

/// Whether a float is neither 0, subnormal, infinite nor NaN. Every integer counts.
#[inline(always)]
pub(crate) fn is_in_range<T: Number>(value: T) -> bool {
    let size = value.cast::<T::Quotient>().abs();
    !T::DTYPE.is_float() || (size >= T::Quotient::MIN_POSITIVE) & size.is_finite()
}
