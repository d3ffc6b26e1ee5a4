//! The numbers that a holomorphic function is written in.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_complex::Complex;

use super::{Element, Real, RealExt, Storable};

/// `f32`, `f64`, or a complex number of either. As a bound in `#[forward]`, it takes all four dtypes.
///
/// On complex numbers, the functions are those of `num_complex`: principal values, computed one at a time.
///
/// ```
/// # use bprop::v2::{Field, num_complex::Complex};
/// fn gaussian<T: Field>(x: T) -> T {
///     (x * x * T::of(-0.5)).exp()
/// }
///
/// assert!((gaussian(Complex::new(0.0f64, 2.0)).re * gaussian(2.0f64) - 1.0).abs() < 1e-15);
/// ```
pub trait Field:
    Storable
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// The type of the two parts.
    type Part: Real;

    /// The nearest value to a real number.
    fn of(value: f64) -> Self;

    /// The real part and the imaginary one.
    fn parts(self) -> [Self::Part; 2];

    /// The complex conjugate.
    fn conj(self) -> Self;

    /// `e^self`
    fn exp(self) -> Self;

    /// The natural logarithm.
    fn ln(self) -> Self;

    /// The square root.
    fn sqrt(self) -> Self;

    /// The sine.
    fn sin(self) -> Self;

    /// The cosine.
    fn cos(self) -> Self;

    /// The hyperbolic sine.
    fn sinh(self) -> Self;

    /// The hyperbolic cosine.
    fn cosh(self) -> Self;
}

/// Defines each method as a call of the function of the same name in `$home`.
macro_rules! functions {
    ($home:ident: $($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            $home::$name(self)
        }
    )*};
}

macro_rules! field {
    ($($ty:ty)*) => {$(
        impl Field for $ty {
            type Part = Self;

            #[inline(always)]
            fn of(value: f64) -> Self {
                Element::of(value)
            }

            #[inline(always)]
            fn parts(self) -> [Self; 2] {
                [self, 0.0]
            }

            #[inline(always)]
            fn conj(self) -> Self {
                self
            }

            functions!(Real: exp ln sqrt sin cos);
            functions!(RealExt: sinh cosh);
        }

        impl Field for Complex<$ty> {
            type Part = $ty;

            #[inline(always)]
            fn of(value: f64) -> Self {
                Self::new(Element::of(value), 0.0)
            }

            #[inline(always)]
            fn parts(self) -> [$ty; 2] {
                [self.re, self.im]
            }

            #[inline(always)]
            fn conj(self) -> Self {
                Self::new(self.re, -self.im)
            }

            functions!(Complex: exp ln sqrt sin cos sinh cosh);
        }
    )*};
}
field!(f32 f64);
