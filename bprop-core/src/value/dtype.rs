//! Element types, as run-time tags and as Rust types.

use std::fmt::{self, Debug, Display};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `bool`
    Bool,
}

impl DType {
    pub(crate) const ALL: [Self; 5] = [Self::F32, Self::F64, Self::I32, Self::I64, Self::Bool];

    /// The name used in case files and messages, such as `"f32"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Bool => "bool",
        }
    }

    /// The bytes that one element takes.
    pub fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            Self::Bool => 1,
        }
    }

    /// Whether values of this type have gradients.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is `i32` or `i64`.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::value::with_element!(@each $dtype, $T, $body, F32 f32, F64 f64, I32 i32, I64 i64, Bool bool)
    };
    (@each $dtype:expr, $T:ident, $body:expr, $($tag:ident $ty:ty),*) => {
        match $dtype {
            $($crate::DType::$tag => {
                type $T = $ty;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold: `f32`, `f64`, `i32`, `i64` or `bool`.
pub trait Element: Copy + Default + PartialOrd + Debug + Display + Send + Sync + 'static + sealed::Sealed {
    /// The tag of this type.
    const DTYPE: DType;
    /// Zero, or `false`.
    const ZERO: Self;
    /// One, or `true`.
    const ONE: Self;

    /// The nearest value to a float; an integer rounds toward zero, and anything nonzero is `true`.
    fn of(value: f64) -> Self;
    /// The nearest value to an integer; `i32` wraps around.
    fn of_integer(value: i64) -> Self;
    /// This value as an `f64`.
    fn to_f64(self) -> f64;
    /// This value as another element type, by the rules of [`of`](Self::of) and [`of_integer`](Self::of_integer).
    fn cast<U: Element>(self) -> U;
}

/// A float or an integer. Integer arithmetic wraps around, so that no data makes a kernel panic.
pub trait Number: Element {
    /// The type of a true quotient: the float itself, and `f32` for an integer.
    type Quotient: crate::Real;
    /// The most negative finite value.
    const MIN: Self;
    /// The largest finite value.
    const MAX: Self;

    /// `self + other`
    fn plus(self, other: Self) -> Self;
    /// `self - other`
    fn minus(self, other: Self) -> Self;
    /// `self * other`
    fn times(self, other: Self) -> Self;
    /// `-self`
    fn negated(self) -> Self;
    /// Whether this is NaN, which an integer never is.
    fn is_nan(self) -> bool;
}

macro_rules! element {
    ($ty:ty, $tag:ident, $through:ident($wide:ty)) => {
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            const DTYPE: DType = DType::$tag;
            const ZERO: Self = 0 as $ty;
            const ONE: Self = 1 as $ty;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $ty
            }
            #[inline(always)]
            fn of_integer(value: i64) -> Self {
                value as $ty
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn cast<U: Element>(self) -> U {
                U::$through(self as $wide)
            }
        }
    };
}
element!(f32, F32, of(f64));
element!(f64, F64, of(f64));
element!(i32, I32, of_integer(i64));
element!(i64, I64, of_integer(i64));

impl sealed::Sealed for bool {}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
    const ZERO: Self = false;
    const ONE: Self = true;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value != 0.0
    }
    #[inline(always)]
    fn of_integer(value: i64) -> Self {
        value != 0
    }
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        if self { U::ONE } else { U::ZERO }
    }
}

macro_rules! number {
    ($ty:ty, $quotient:ty, $add:path, $sub:path, $mul:path, $neg:path) => {
        impl Number for $ty {
            type Quotient = $quotient;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $add(self, other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $sub(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $mul(self, other)
            }
            #[inline(always)]
            fn negated(self) -> Self {
                $neg(self)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                self.partial_cmp(&self).is_none()
            }
        }
    };
}
number!(f32, f32, std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul, std::ops::Neg::neg);
number!(f64, f64, std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul, std::ops::Neg::neg);
number!(i32, f32, i32::wrapping_add, i32::wrapping_sub, i32::wrapping_mul, i32::wrapping_neg);
number!(i64, f32, i64::wrapping_add, i64::wrapping_sub, i64::wrapping_mul, i64::wrapping_neg);
