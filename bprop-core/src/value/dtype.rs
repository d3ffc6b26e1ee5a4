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

/// The table of dtypes: the tag, the Rust type and the kind of each. It hands them to a macro, before `$rest`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_dtypes {
    ($($callback:ident)::+! $($rest:tt)*) => {
        $($callback)::+! { [F32 f32 Real, F64 f64 Real, I32 i32 Integer, I64 i64 Integer, Bool bool Logical] $($rest)* }
    };
}

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_element {
    ([$($tag:ident $ty:ident $kind:ident),*] $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $($crate::DType::$tag => {
                type $T = $ty;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("`DType::kind` does not compile unless the table is complete"),
        }
    };
    ($($request:tt)*) => {
        $crate::__with_dtypes!($crate::__with_element! $($request)*)
    };
}
pub use __with_element as with_element;

enum Kind {
    Real,
    Integer,
    Logical,
}

macro_rules! properties {
    ([$($tag:ident $ty:ident $kind:ident),*]) => {
        /// Every dtype.
        pub const DTYPES: [DType; [$(DType::$tag),*].len()] = [$(DType::$tag),*];

        const _: () = assert!($(size_of::<$ty>() <= size_of::<u64>())&&*, "`Array` keeps a scalar or a zero in a word");

        impl DType {
            /// The name used in case files and messages, such as `"f32"`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$tag => stringify!($ty)),* }
            }

            /// The bytes that one element takes.
            pub fn size(self) -> usize {
                match self { $(Self::$tag => size_of::<$ty>()),* }
            }

            #[inline]
            fn kind(self) -> Kind {
                match self { $(Self::$tag => Kind::$kind),* }
            }
        }
    };
}
__with_dtypes!(properties!);

impl DType {
    /// Whether this is `f32` or `f64`.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Real)
    }

    /// Whether this is `i32` or `i64`.
    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Integer)
    }

    #[inline]
    pub(crate) fn has_gradient(self) -> bool {
        match self.kind() {
            Kind::Real => true,
            Kind::Integer | Kind::Logical => false,
        }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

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
