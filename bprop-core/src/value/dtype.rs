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
    /// A complex number of two `f32`.
    C64,
    /// A complex number of two `f64`.
    C128,
    /// IEEE's float of 16 bits. It is computed as an `f32`.
    F16,
    /// The upper half of an `f32`, as which it is computed.
    BF16,
    /// `u8`, which is only moved, compared and cast.
    U8,
    /// `i8`, which is only moved, compared and cast.
    I8,
}

/// The table of dtypes: the tag, name, Rust type and kind of each, and the dtype in which it is computed. It hands them
/// to a macro, before `$rest`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_dtypes {
    ($($callback:ident)::+! $($rest:tt)*) => {
        $($callback)::+! {
            [
                F32 f32 (f32) Real F32,
                F64 f64 (f64) Real F64,
                I32 i32 (i32) Integer I32,
                I64 i64 (i64) Integer I64,
                Bool bool (bool) Logical Bool,
                C64 c64 ($crate::num_complex::Complex32) Complex F32,
                C128 c128 ($crate::num_complex::Complex64) Complex F64,
                F16 f16 ($crate::half::f16) Real F32,
                BF16 bf16 ($crate::half::bf16) Real F32,
                U8 u8 (u8) Byte I32,
                I8 i8 (i8) Byte I32
            ]
            $($rest)*
        }
    };
}

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`, which is [`Storable`](crate::Storable).
#[doc(hidden)]
#[macro_export]
macro_rules! __with_element {
    ([$($tag:ident $name:ident ($ty:ty) $kind:ident $working:ident),*] $dtype:expr, $T:ident => $body:expr) => {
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

/// Evaluates `$body` with `$T` standing for plain bits of the size and alignment of `$dtype`, for code that only moves
/// elements.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_bits!($dtype, $T => $body;
            Bool | U8 | I8: u8, F16 | BF16: u16, F32 | I32: u32, F64 | I64: u64, C64: [u32; 2], C128: [u64; 2])
    };
    ($dtype:expr, $T:ident => $body:expr; $($($tag:ident)|+: $bits:ty),*) => {
        match $dtype {
            $($($crate::DType::$tag)|+ => {
                type $T = $bits;
                $body
            })*
        }
    };
}
pub(crate) use with_bits;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Logical,
    Byte,
    Integer,
    Real,
    Complex,
}

macro_rules! properties {
    ([$($tag:ident $name:ident ($ty:ty) $kind:ident $working:ident),*]) => {
        /// Every dtype.
        pub const DTYPES: [DType; [$(DType::$tag),*].len()] = [$(DType::$tag),*];

        const _: () = assert!(
            $(size_of::<$ty>() <= size_of::<[u64; 2]>() && align_of::<$ty>() <= align_of::<u64>())&&*,
            "`Array` keeps a scalar or a zero in two words"
        );

        impl DType {
            /// The name used in case files and messages, such as `"f32"`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$tag => stringify!($name)),* }
            }

            /// The bytes that one element takes.
            pub fn size(self) -> usize {
                match self { $(Self::$tag => size_of::<$ty>()),* }
            }

            pub(crate) fn alignment(self) -> usize {
                match self { $(Self::$tag => align_of::<$ty>()),* }
            }

            #[inline]
            fn kind(self) -> Kind {
                match self { $(Self::$tag => Kind::$kind),* }
            }

            /// The dtype that ordinary kernels see: a wider one, that of the parts, or this one itself.
            #[inline]
            pub(crate) fn working(self) -> Self {
                match self { $(Self::$tag => Self::$working),* }
            }
        }
    };
}
__with_dtypes!(properties!);

impl DType {
    /// Whether this is a real float: `f32`, `f64`, `f16` or `bf16`.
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
            Kind::Real | Kind::Complex => true,
            Kind::Integer | Kind::Byte | Kind::Logical => false,
        }
    }

    /// Whether it only stores what is computed in another dtype.
    #[inline]
    pub(crate) fn is_storage(self) -> bool {
        self.working() != self
    }

    /// The real numbers in one element.
    pub(crate) fn part_count(self) -> usize {
        1 + usize::from(self.is_complex())
    }

    /// Whether a cast to `other` loses less than one from it.
    pub(crate) fn is_below(self, other: Self) -> bool {
        (self.kind(), self.size()) < (other.kind(), other.size())
    }
}

/// More questions about a [`DType`].
///
/// ```
/// # use bprop::v2::prelude::*;
/// assert_eq!((DType::C64.part(), DType::F64.complex()), (DType::F32, Some(DType::C128)));
/// assert!(DType::BF16.is_half() && DType::C64.is_differentiable() && !DType::C64.is_float());
/// ```
pub trait DTypeExt: Copy {
    /// Whether a tensor of it can have a gradient: whether it is a real float or complex.
    fn is_differentiable(self) -> bool;

    /// Whether this is `c64` or `c128`.
    fn is_complex(self) -> bool;

    /// Whether this is `f16` or `bf16`.
    fn is_half(self) -> bool;

    /// Whether this is `u8` or `i8`.
    fn is_byte(self) -> bool;

    /// The dtype of a complex number's parts. Any other dtype is its own.
    fn part(self) -> DType;

    /// The complex dtype of this precision, for `f32`, `f64` and the complex ones.
    fn complex(self) -> Option<DType>;
}

impl DTypeExt for DType {
    #[inline]
    fn is_differentiable(self) -> bool {
        self.has_gradient()
    }

    #[inline]
    fn is_complex(self) -> bool {
        self.kind() == Kind::Complex
    }

    #[inline]
    fn is_half(self) -> bool {
        self.is_float() && self.is_storage()
    }

    #[inline]
    fn is_byte(self) -> bool {
        self.kind() == Kind::Byte
    }

    #[inline]
    fn part(self) -> DType {
        if self.is_complex() { self.working() } else { self }
    }

    fn complex(self) -> Option<DType> {
        DTYPES.into_iter().find(|other| other.is_complex() && other.part() == self.part())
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

/// A Rust type that ordinary kernels compute with: `f32`, `f64`, `i32`, `i64` or `bool`.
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
