//! Conversions of the 16-bit floats, a slice at a time.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::Storable;
use crate::cpu::vectorize;

/// `f16` or `bf16`, for a kernel that reads them as they are stored. Any other kernel gets them as `f32`.
///
/// Both functions use vector instructions, and panic unless the slices have one length.
pub trait Half: Storable {
    /// Converts each element, which is exact.
    fn widen(from: &[Self], to: &mut [f32]);

    /// Rounds each element to the nearest value, and a tie to the even one.
    fn round(from: &[f32], to: &mut [Self]);
}

impl Half for f16 {
    #[inline(never)]
    fn widen(from: &[Self], to: &mut [f32]) {
        from.convert_to_f32_slice(to);
    }

    #[inline(never)]
    fn round(from: &[f32], to: &mut [Self]) {
        to.convert_from_f32_slice(from);
    }
}

// The library converts these one by one, with a branch.
impl Half for bf16 {
    #[inline(never)]
    fn widen(from: &[Self], to: &mut [f32]) {
        convert(from, to, |x| f32::from_bits(u32::from(x.to_bits()) << 16));
    }

    #[inline(never)]
    fn round(from: &[f32], to: &mut [Self]) {
        convert(from, to, |x| {
            let bits = x.to_bits();
            // A NaN must neither carry into the sign nor lose all of its fraction.
            let rounded = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
            Self::from_bits((rounded >> 16) as u16)
        });
    }
}

#[inline(always)]
fn convert<A: Copy, B>(from: &[A], to: &mut [B], each: impl Fn(A) -> B) {
    assert_eq!(from.len(), to.len());
    vectorize(
        #[inline(always)]
        || to.iter_mut().zip(from).for_each(|(to, &from)| *to = each(from)),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bfloats_convert_as_the_library_does_around_every_value() {
        let all: Vec<bf16> = (0..=u16::MAX).map(bf16::from_bits).collect();
        let mut wide = vec![0.0; all.len()];
        Half::widen(&all, &mut wide);
        assert!(all.iter().zip(&wide).all(|(x, wide)| x.to_f32() == *wide || x.is_nan() && wide.is_nan()));
        for low in [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff] {
            let near: Vec<f32> = wide.iter().map(|x| f32::from_bits(x.to_bits() | low)).collect();
            let mut rounded = all.clone();
            Half::round(&near, &mut rounded);
            assert!(near.iter().zip(rounded).all(|(&x, rounded)| bf16::from_f32(x).to_bits() == rounded.to_bits()));
        }
    }
}
