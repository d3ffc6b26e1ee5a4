//! What the functions are built from: the bits of a float, polynomials, and sums and products without error.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Shl, Shr, Sub};

use crate::{Element, Real};

/// A float whose representation is open.
pub(crate) trait Float: Real {
    type Bits: Copy
        + Add<Output = Self::Bits>
        + Sub<Output = Self::Bits>
        + BitAnd<Output = Self::Bits>
        + BitOr<Output = Self::Bits>
        + BitXor<Output = Self::Bits>
        + Shl<usize, Output = Self::Bits>
        + Shr<usize, Output = Self::Bits>;

    /// The number of bits below the exponent.
    const FRACTION: usize;
    /// What the exponent field holds for 1.
    const BIAS: f64;
    /// The error of ln 2 in this type.
    const LN_2_LOW: Self;
    /// Whether this is `f32`.
    const SINGLE: bool = Self::FRACTION == 23;
    /// From here to twice this, floats are the integers.
    const INTEGERS: f64 = (1u64 << Self::FRACTION) as f64;
    /// Adding this rounds a value to an integer, and leaves that integer in the low bits of the sum.
    const ROUNDER: f64 = 1.5 * Self::INTEGERS;

    fn bits(self) -> Self::Bits;
    fn with_bits(bits: Self::Bits) -> Self;

    /// The smaller value; a NaN in `self` stays.
    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        if self > Self::of(limit) { Self::of(limit) } else { self }
    }

    /// The larger value; a NaN in `self` stays.
    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        if self < Self::of(limit) { Self::of(limit) } else { self }
    }

    /// Negated if `sign` has its sign bit set.
    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        Self::with_bits(self.bits() ^ (sign.bits() & Self::of(-0.0).bits()))
    }
}

macro_rules! float {
    ($ty:ident, $bits:ty, $ln_2_low:expr) => {
        impl Float for $ty {
            type Bits = Wrapping<$bits>;
            const FRACTION: usize = $ty::MANTISSA_DIGITS as usize - 1;
            const BIAS: f64 = ($ty::MAX_EXP - 1) as f64;
            const LN_2_LOW: Self = $ln_2_low;

            #[inline(always)]
            fn bits(self) -> Self::Bits {
                Wrapping(self.to_bits())
            }
            #[inline(always)]
            fn with_bits(bits: Self::Bits) -> Self {
                Self::from_bits(bits.0)
            }
        }
    };
}
float!(f32, u32, -1.9046542e-9);
float!(f64, u64, 2.3190468138462996e-17);

/// Horner's rule in x² over pairs of terms, which halves the chain of dependent operations.
#[inline(always)]
pub(super) fn polynomial<T: Float, C: Element, const N: usize>(x: T, coefficients: &[C; N]) -> T {
    let mut left = (N - 1) & !1;
    let mut sum: T = coefficients[N - 1].cast();
    if N.is_multiple_of(2) {
        sum = sum.mul_add(x, coefficients[left].cast());
    }
    while left > 0 {
        left -= 2;
        sum = sum.mul_add(x * x, x.mul_add(coefficients[left + 1].cast(), coefficients[left].cast()));
    }
    sum
}

/// The rounded sum, and what the rounding lost.
#[inline(always)]
pub(super) fn exact_sum<T: Float>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// The rounded product, and what the rounding lost.
#[inline(always)]
pub(super) fn exact_product<T: Float>(a: T, b: T) -> (T, T) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}
