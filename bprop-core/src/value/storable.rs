//! The Rust types of all the dtypes.

use std::fmt::Debug;

use half::{bf16, f16};
use num_complex::Complex;

use super::{DType, Element, Real};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold: an [`Element`], `Complex<f32>`, `Complex<f64>`, `f16`, `bf16`, `u8` or `i8`.
///
/// Its `default()` is zero. As the bound of a kernel that only moves elements, it takes every dtype as it is stored.
///
/// ```
/// # use bprop::v2::{half::bf16, num_complex::Complex, prelude::*};
/// let z = Tensor::from([Complex::new(3.0f32, 4.0)]);
/// assert_eq!(z.abs().cast(DType::BF16).to_vec::<bf16>()?, [bf16::from_f32(5.0)]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub trait Storable: Copy + Default + PartialEq + Debug + Send + Sync + 'static + sealed::Sealed {
    /// The tag of this type.
    const STORED_AS: DType;

    /// The nearest value to a number, as for [`Element::of`]. A real type ignores `imaginary`.
    #[doc(hidden)]
    fn from_numbers(real: f64, imaginary: f64) -> Self;

    /// The nearest value to an integer, as for [`Element::of_integer`].
    #[doc(hidden)]
    fn from_whole(value: i64) -> Self;

    /// The real part and the imaginary one.
    #[doc(hidden)]
    fn to_parts<U: Element>(self) -> [U; 2];
}

impl<T: Element> sealed::Sealed for T {}

#[diagnostic::do_not_recommend]
impl<T: Element> Storable for T {
    const STORED_AS: DType = T::DTYPE;

    #[inline(always)]
    fn from_numbers(real: f64, _: f64) -> Self {
        T::of(real)
    }

    #[inline(always)]
    fn from_whole(value: i64) -> Self {
        T::of_integer(value)
    }

    #[inline(always)]
    fn to_parts<U: Element>(self) -> [U; 2] {
        [self.cast(), U::ZERO]
    }
}

impl<T: Real> sealed::Sealed for Complex<T> {}

impl<T: Real> Storable for Complex<T> {
    const STORED_AS: DType = if matches!(T::DTYPE, DType::F32) { DType::C64 } else { DType::C128 };

    #[inline(always)]
    fn from_numbers(real: f64, imaginary: f64) -> Self {
        Self::new(T::of(real), T::of(imaginary))
    }

    #[inline(always)]
    fn from_whole(value: i64) -> Self {
        Self::new(T::of_integer(value), T::ZERO)
    }

    #[inline(always)]
    fn to_parts<U: Element>(self) -> [U; 2] {
        [self.re.cast(), self.im.cast()]
    }
}

macro_rules! narrow {
    ($($ty:ty: $tag:ident, $wide:ty, $round:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Storable for $ty {
            const STORED_AS: DType = DType::$tag;

            #[inline(always)]
            fn from_numbers(real: f64, _: f64) -> Self {
                $round(real as $wide)
            }

            #[inline(always)]
            fn from_whole(value: i64) -> Self {
                $round(value as $wide)
            }

            #[inline(always)]
            fn to_parts<U: Element>(self) -> [U; 2] {
                [<$wide>::from(self).cast(), U::ZERO]
            }
        }
    )*};
}

narrow! {
    f16: F16, f32, f16::from_f32;
    bf16: BF16, f32, bf16::from_f32;
    u8: U8, i32, |wide| wide as u8;
    i8: I8, i32, |wide| wide as i8;
}
