//! The functions of floats that came after the first release.

use super::{DType, Element, Real};

/// Defines each method by the library's function of an `f64`.
macro_rules! by_library {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*) = $function:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        fn $name(self, $($argument: Self),*) -> Self {
            Self::of(libm::$function(self.to_f64(), $($argument.to_f64()),*))
        }
    )*};
}

/// More functions of a [`Real`]. Those down to `cosh` become vector code as its own do, and the rest run an element at
/// a time.
///
/// ```
/// # use bprop::v2::prelude::*;
/// fn binomial<T: Real>(n: T, k: T) -> T {
///     ((n + T::ONE).lgamma() - (k + T::ONE).lgamma() - (n - k + T::ONE).lgamma()).exp()
/// }
///
/// assert_eq!(binomial(5.0f64, 2.0).round(), 10.0);
/// ```
pub trait RealExt: Real {
    /// `self` to an integer power. A constant exponent becomes a few products.
    #[inline(always)]
    fn powi(self, exponent: i32) -> Self {
        let (mut power, mut square, mut rest) = (Self::ONE, self, exponent.unsigned_abs());
        while rest > 0 {
            power = if rest & 1 == 1 { power * square } else { power };
            (square, rest) = (square * square, rest >> 1);
        }
        if exponent < 0 { power.recip() } else { power }
    }

    /// -1, 0 or 1, and NaN for NaN.
    #[inline(always)]
    fn sign(self) -> Self {
        if (self > Self::ZERO) | (self < Self::ZERO) { Self::ONE.copysign(self) } else { self }
    }

    /// `2^self`
    #[inline(always)]
    fn exp2(self) -> Self {
        Self::of(2.0).powf(self)
    }

    /// The hyperbolic sine.
    #[inline(always)]
    fn sinh(self) -> Self {
        let (size, half) = (self.abs(), Self::of(0.5));
        let (grown, root) = (size.exp_m1(), (half * size).exp());
        let near = half * (grown + grown / (grown + Self::ONE));
        if size < Self::of(20.0) { near } else { half * root * root }.copysign(self)
    }

    /// The hyperbolic cosine.
    #[inline(always)]
    fn cosh(self) -> Self {
        let (root, half) = ((Self::of(0.5) * self.abs()).exp(), Self::of(0.5));
        half * root * root + half / root / root
    }

    /// `ln |gamma(self)|`
    #[inline]
    fn lgamma(self) -> Self {
        if Self::DTYPE == DType::F32 {
            libm::lgammaf(self.cast()).cast()
        } else {
            Self::of(libm::lgamma(self.to_f64()))
        }
    }

    by_library! {
        /// The gamma function.
        gamma() = tgamma;
        /// The logarithm to base 2.
        log2() = log2;
        /// The logarithm to base 10.
        log10() = log10;
        /// The cube root.
        cbrt() = cbrt;
        /// The arcsine, in radians.
        asin() = asin;
        /// The arccosine, in radians.
        acos() = acos;
        /// The angle of the point `(x, self)`, in radians.
        atan2(x) = atan2;
        /// The inverse hyperbolic sine.
        asinh() = asinh;
        /// The inverse hyperbolic cosine.
        acosh() = acosh;
        /// The inverse hyperbolic tangent.
        atanh() = atanh;
        /// `sqrt(self² + other²)`, without overflow on the way.
        hypot(other) = hypot;
    }
}

impl<T: Real> RealExt for T {}
