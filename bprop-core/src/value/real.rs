//! The floats, with the functions that an element-wise primitive is written in.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::Number;
use super::math;

/// `f32` or `f64`.
///
/// Every function is straight-line code, so a plain loop over slices inside [`vectorize`](crate::kernel::vectorize)
/// becomes vector code. Results are the same to the bit on every instruction set, but for the sign and payload of a
/// NaN. `exp` and `ln` are within 2 ulps of the true value, and the others within 4, over the whole domain.
///
/// On a plain `f32` or `f64`, `x.exp()` is the standard library's method: write `Real::exp(x)` for this one.
pub trait Real:
    Number
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + Sum
    + for<'a> Sum<&'a Self>
{
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The gap between 1 and the next larger value.
    const EPSILON: Self;
    /// The smallest positive normal value.
    const MIN_POSITIVE: Self;

    /// The absolute value.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// `self * self`
    fn square(self) -> Self;
    /// `1 / self`
    fn recip(self) -> Self;
    /// `self * factor + addend`, rounded once.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The magnitude of `self` with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// The nearest integer at or below.
    fn floor(self) -> Self;
    /// The nearest integer at or above.
    fn ceil(self) -> Self;
    /// The nearest integer toward zero.
    fn trunc(self) -> Self;
    /// The nearest integer; a tie goes to the even one.
    fn round_ties_even(self) -> Self;
    /// Whether this is neither infinite nor NaN.
    fn is_finite(self) -> bool;
    /// Whether this is an infinity of either sign.
    fn is_infinite(self) -> bool;
    /// The larger value, or NaN if either is NaN; +0 is larger than -0.
    fn maximum(self, other: Self) -> Self;
    /// The smaller value, or NaN if either is NaN; -0 is smaller than +0.
    fn minimum(self, other: Self) -> Self;
    /// `e^self`
    fn exp(self) -> Self;
    /// `e^self - 1`, accurate near zero.
    fn exp_m1(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// `ln(1 + self)`, accurate near zero.
    fn ln_1p(self) -> Self;
    /// The hyperbolic tangent.
    fn tanh(self) -> Self;
    /// `1 / (1 + e^-self)`
    fn sigmoid(self) -> Self;
    /// The sine of an angle in radians.
    fn sin(self) -> Self;
    /// The cosine of an angle in radians.
    fn cos(self) -> Self;
    /// The tangent of an angle in radians.
    fn tan(self) -> Self;
    /// The arctangent, in radians.
    fn atan(self) -> Self;
    /// `self^exponent`, with the special cases of C's `pow`.
    fn powf(self, exponent: Self) -> Self;
    /// The error function.
    fn erf(self) -> Self;
    /// `1 - erf(self)`, accurate where that is small.
    fn erfc(self) -> Self;
}

/// Defines each method as a call of the function of the same name in `$home`.
macro_rules! forward {
    ($home:ident -> $output:ty: $($name:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Self),*) -> $output {
            $home::$name(self, $($argument),*)
        }
    )*};
}

macro_rules! real {
    ($ty:ident) => {
        impl Real for $ty {
            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;
            const EPSILON: Self = $ty::EPSILON;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;

            #[inline(always)]
            fn square(self) -> Self {
                self * self
            }
            forward!($ty -> Self: abs(), sqrt(), recip(), mul_add(factor, addend), copysign(sign));
            forward!($ty -> Self: floor(), ceil(), trunc(), round_ties_even());
            forward!($ty -> bool: is_finite(), is_infinite());
            forward!(math -> Self: maximum(other), minimum(other), powf(exponent), erf(), erfc());
            forward!(math -> Self: exp(), exp_m1(), ln(), ln_1p(), tanh(), sigmoid(), sin(), cos(), tan(), atan());
        }
    };
}
real!(f32);
real!(f64);
