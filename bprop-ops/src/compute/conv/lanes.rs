//! The values of several channels at one position, as a vector.

use std::ops::{Add, Mul};

use bprop_core::Real;
use ndarray::{ArrayView2, ArrayViewMut2};

pub(super) const LANES: usize = 16;
const PIECE: usize = 128;

/// Like `std::array::from_fn`, but always inlined, so that it takes the caller's instruction set.
#[inline(always)]
pub(crate) fn array<T: Real, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    let mut values = [T::ZERO; N];
    for (i, value) in values.iter_mut().enumerate() {
        *value = element(i);
    }
    values
}

/// A vector whose arithmetic compiles to vector instructions inside `vectorize`.
#[derive(Clone, Copy)]
pub(super) struct Lanes<T>(pub(super) [T; LANES]);

impl<T: Real> Lanes<T> {
    pub(super) const ZERO: Self = Self([T::ZERO; LANES]);
}

impl<T: Real> Add for Lanes<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(array(|i| self.0[i] + other.0[i]))
    }
}

impl<T: Real> Mul for Lanes<T> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(array(|i| self.0[i] * other.0[i]))
    }
}

/// Stops the compiler from vectorising the enclosing loop across its iterations, with gathers, instead of across lanes.
#[inline(always)]
pub(crate) fn keep_loop_scalar() {
    std::hint::black_box(());
}

/// Copies each row of `channels` into one lane of `vectors`. The other lanes keep their values.
#[inline(never)]
pub(super) fn interleave<T: Real>(vectors: &mut [[T; LANES]], channels: ArrayView2<T>) {
    let ((rows, columns), pitch) = (channels.dim(), channels.strides()[0]);
    assert!(rows <= LANES && columns <= vectors.len() && (columns <= 1 || channels.strides()[1] == 1));
    // Four rows at a time pass over `vectors`, so it is filled in pieces that stay in the first cache.
    for (index, piece) in vectors[..columns].chunks_mut(PIECE).enumerate() {
        let from = channels.as_ptr().wrapping_add(index * PIECE);
        // SAFETY: the assertion shows that both matrices lie within their borrows.
        unsafe { transpose(piece.as_mut_ptr().cast(), LANES as isize, from, pitch, rows, piece.len()) }
    }
}

/// Copies one lane of `vectors` into each row of `channels`.
#[inline(never)]
pub(super) fn separate<T: Real>(mut channels: ArrayViewMut2<T>, vectors: &[[T; LANES]]) {
    let ((rows, columns), pitch) = (channels.dim(), channels.strides()[0]);
    assert!(rows <= LANES && columns <= vectors.len() && (columns <= 1 || channels.strides()[1] == 1));
    // SAFETY: the assertion shows that both matrices lie within their borrows.
    unsafe { transpose(channels.as_mut_ptr(), pitch, vectors.as_ptr().cast(), LANES as isize, columns, rows) }
}

/// Copies a matrix of `rows` by `columns` into one of `columns` by `rows`.
///
/// # Safety
/// Both must be valid and apart, with contiguous rows at the given pitches.
#[inline(always)]
unsafe fn transpose<T: Real>(to: *mut T, to_pitch: isize, from: *const T, pitch: isize, rows: usize, columns: usize) {
    let target = |i: usize, j: usize| to.wrapping_offset(j as isize * to_pitch).wrapping_add(i);
    let source = |i: usize, j: usize| from.wrapping_offset(i as isize * pitch).wrapping_add(j);
    if rows < 4 || columns < 4 {
        for i in 0..rows {
            for j in 0..columns {
                keep_loop_scalar();
                // SAFETY: the element is within both matrices.
                unsafe { *target(i, j) = *source(i, j) };
            }
        }
        return;
    }
    // The last square along an axis overlaps the one before it.
    for i in (0..rows.div_ceil(4)).map(|i| (4 * i).min(rows - 4)) {
        for j in (0..columns.div_ceil(4)).map(|j| (4 * j).min(columns - 4)) {
            // SAFETY: the square is within the source.
            let row = |k| unsafe { source(i + k, j).cast::<[T; 4]>().read() };
            let square = transposed([row(0), row(1), row(2), row(3)]);
            for (k, row) in square.into_iter().enumerate() {
                // SAFETY: its mirror image is within the target.
                unsafe { target(i, j + k).cast::<[T; 4]>().write(row) };
            }
        }
    }
}

#[inline(always)]
fn transposed<T: Real>(square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    // The compiler does not find these shuffles by itself.
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 4 {
        use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
        use std::mem::transmute_copy;
        // SAFETY: `T` is `f32`, so both types are sixteen of those; every x86-64 processor has SSE.
        return unsafe {
            let [mut a, mut b, mut c, mut d]: [__m128; 4] = transmute_copy(&square);
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            transmute_copy(&[a, b, c, d])
        };
    }
    [0, 1, 2, 3].map(|i| array(|j| square[j][i]))
}
