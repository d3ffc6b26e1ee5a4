//! The few vector instructions that products need.

use std::arch::x86_64::*;

/// The lanes of the widest vector.
pub(super) const MOST_LANES: usize = 16;

/// A register of `f32`, and the sizes that suit the processors that have it.
///
/// Every function needs the instruction set, and those with pointers need the lanes that they touch to be valid.
pub(super) trait Vector: Copy {
    const LANES: usize;
    /// The registers that hold a tile's sums.
    const SUMS: usize;
    /// The most vectors in a row of a tile.
    const TILE_VECTORS: usize;
    /// The elements of a block that stays in the second cache.
    const BLOCK_LEN: usize;

    /// Runs `body` as a function of its own, in which these instructions are inlined.
    unsafe fn enable(body: impl FnOnce());
    unsafe fn splat(value: f32) -> Self;
    /// Reads up to `count` lanes. The others are zero.
    unsafe fn load(from: *const f32, count: usize) -> Self;
    /// Writes up to `count` lanes.
    unsafe fn store(self, to: *mut f32, count: usize);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// One of the `log2(LANES)` rounds of a transposition, which interleaves two rows half a square apart.
    unsafe fn interleave(self, other: Self, round: u32) -> [Self; 2];
}

/// Implements functions that must be inlined, from their bodies alone.
macro_rules! inlined {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name $parameters $(-> $result)? {
            // SAFETY: the caller keeps the trait's terms.
            unsafe { $body }
        }
    )*};
}

impl Vector for __m512 {
    const LANES: usize = 16;
    const SUMS: usize = 24;
    const TILE_VECTORS: usize = 4;
    const BLOCK_LEN: usize = 144 << 10;

    #[inline(never)]
    #[target_feature(enable = "avx512f")]
    unsafe fn enable(body: impl FnOnce()) {
        body();
    }

    inlined! {
        fn splat(value: f32) -> Self { _mm512_set1_ps(value) }
        fn load(from: *const f32, count: usize) -> Self {
            if count >= 16 { _mm512_loadu_ps(from) } else { _mm512_maskz_loadu_ps((1 << count) - 1, from) }
        }
        fn store(self, to: *mut f32, count: usize) {
            if count >= 16 { _mm512_storeu_ps(to, self) } else { _mm512_mask_storeu_ps(to, (1 << count) - 1, self) }
        }
        fn add(self, other: Self) -> Self { _mm512_add_ps(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm512_fmadd_ps(self, factor, term) }
        fn interleave(self, other: Self, _round: u32) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(self, low, other), _mm512_permutex2var_ps(self, high, other)]
        }
    }
}

impl Vector for __m256 {
    const LANES: usize = 8;
    const SUMS: usize = 12;
    const TILE_VECTORS: usize = 2;
    const BLOCK_LEN: usize = 64 << 10;

    #[inline(never)]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn enable(body: impl FnOnce()) {
        body();
    }

    inlined! {
        fn splat(value: f32) -> Self { _mm256_set1_ps(value) }
        fn load(from: *const f32, count: usize) -> Self {
            if count >= 8 { _mm256_loadu_ps(from) } else { _mm256_maskload_ps(from, first_lanes(count)) }
        }
        fn store(self, to: *mut f32, count: usize) {
            if count >= 8 { _mm256_storeu_ps(to, self) } else { _mm256_maskstore_ps(to, first_lanes(count), self) }
        }
        fn add(self, other: Self) -> Self { _mm256_add_ps(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm256_fmadd_ps(self, factor, term) }
        fn interleave(self, other: Self, round: u32) -> [Self; 2] {
            // Only whole halves can cross the middle of the register cheaply, so they go first.
            match round {
                0 => [_mm256_permute2f128_ps::<0x20>(self, other), _mm256_permute2f128_ps::<0x31>(self, other)],
                _ => [_mm256_unpacklo_ps(self, other), _mm256_unpackhi_ps(self, other)],
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}
