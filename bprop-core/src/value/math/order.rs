//! The smaller and the larger of two floats, as IEEE 754 defines them.

use super::float::Float;

#[inline(always)]
pub(crate) fn minimum<T: Float>(a: T, b: T) -> T {
    // The two differ only for a NaN or for zeros of both signs, and the union of their bits is then NaN or -0.
    let first = if a < b { a } else { b };
    let second = if b < a { b } else { a };
    T::with_bits(first.bits() | second.bits())
}

#[inline(always)]
pub(crate) fn maximum<T: Float>(a: T, b: T) -> T {
    -minimum(-a, -b)
}
