//! Sums on the way out of a fused group.
//!
//! Each chunk of the group adds into partial sums of its own, in `f64` or `i64`, and those are then added pairwise.
//! The order is fixed by the sizes, not by the threads or the vector width.
//!
//! A short sum down columns is taken in `f32`, if only its rounding to 16 bits is read.

use crate::cpu::vectorize;
use crate::value::{Array, Patch, Walk};
use crate::{Abstract, DType, Number, Result, Shape, View};

const LANES: usize = 16;
/// So many terms lose less in `f32` than a sixteenth of what rounding to `f16` may.
const SHORT: usize = 256;

pub(super) struct Sum {
    /// From the group's elements to the places that they are added to.
    walk: Walk,
    divisor: f64,
    /// Whether its partial sums are `f32`.
    is_single: bool,
    pub(super) output: Abstract,
}

macro_rules! with_accumulator {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::F32 => $function::<f32, f64>($($argument),*),
            DType::F64 => $function::<f64, f64>($($argument),*),
            DType::I32 => $function::<i32, i64>($($argument),*),
            DType::I64 => $function::<i64, i64>($($argument),*),
            DType::Bool | DType::C64 | DType::C128 | DType::F16 | DType::BF16 | DType::U8 | DType::I8 => {
                unreachable!("a summation takes only the dtypes of `Number`")
            }
        }
    };
}

impl Sum {
    pub(super) fn new(domain: &Shape, kept: &Shape, divisor: f64, output: Abstract) -> Self {
        Self { walk: Walk::new(domain, kept, View::contiguous(kept).strides()), divisor, is_single: false, output }
    }

    /// Takes note that only a 16-bit rounding of it is read, for chunks of this many elements.
    pub(super) fn expect_rounding(&mut self, chunk: usize) {
        // Down columns, moving the partial sums takes the time. A mean must not overflow on the way.
        self.is_single = (self.output.dtype, self.divisor) == (DType::F32, 1.0)
            && self.walk.column_stride() != 0
            && self.walk.period() == self.size()
            && chunk <= SHORT.saturating_mul(self.size());
    }

    pub(super) fn size(&self) -> usize {
        self.output.size()
    }

    /// A row of partial sums for each chunk, on cache lines of its own.
    pub(super) fn partials(&self, chunks: usize) -> Result<Array> {
        let pitch = if chunks > 1 { self.size().next_multiple_of(8) } else { self.size() };
        Array::unfilled(&Abstract::new(DType::I64, [chunks, pitch]))
    }

    fn row(partials: &Array, chunk: usize) -> *mut u8 {
        partials.data().wrapping_add(chunk * partials.meta().shape[1] * size_of::<i64>())
    }

    pub(super) fn clear(&self, partials: &Array, chunk: usize) {
        assert!(chunk < partials.meta().shape[0]);
        // SAFETY: the row is inside `partials`, and belongs to the caller's chunk.
        unsafe { Self::row(partials, chunk).write_bytes(0, self.size() * size_of::<i64>()) };
    }

    /// Adds the tile of `count` elements at position `start`.
    ///
    /// # Safety
    /// `tile` holds them in the output's dtype, and nothing else touches this chunk's row of `partials`.
    pub(super) unsafe fn add(&self, tile: *const u8, start: usize, count: usize, partials: &Array, chunk: usize) {
        unsafe fn typed<T: Number, W: Number>(sum: &Sum, tile: *const u8, start: usize, count: usize, row: *mut u8) {
            // SAFETY: the promise of `add`.
            let (tile, row) = unsafe {
                (std::slice::from_raw_parts(tile.cast(), count), std::slice::from_raw_parts_mut(row.cast(), sum.size()))
            };
            vectorize(
                #[inline(always)]
                || add_tile::<T, W>(&sum.walk, tile, start, row),
            );
        }
        let row = Self::row(partials, chunk);
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_single {
                true => typed::<f32, f32>(self, tile, start, count, row),
                false => with_accumulator!(self.output.dtype, typed(self, tile, start, count, row)),
            }
        }
    }

    pub(super) fn total(&self, partials: &Array) -> Result<Array> {
        fn typed<T: Number, W: Number>(partials: &Array, total: &Array, divisor: f64) {
            let parts = size_of::<i64>() / size_of::<W>();
            // SAFETY: both arrays are this sum's own, of these sizes, and the chunks have finished.
            let (rows, out) = unsafe {
                let rows = std::slice::from_raw_parts_mut(partials.data().cast::<W>(), partials.meta().size() * parts);
                (rows, std::slice::from_raw_parts_mut(total.data().cast::<T>(), total.meta().size()))
            };
            let (mut count, pitch) = (partials.meta().shape[0], partials.meta().shape[1] * parts);
            while count > 1 {
                let (kept, folded) = rows[..count * pitch].split_at_mut(count.div_ceil(2) * pitch);
                for (kept, folded) in kept.chunks_mut(pitch).zip(folded.chunks(pitch)) {
                    kept.iter_mut().zip(&folded[..out.len()]).for_each(|(sum, other)| *sum = sum.plus(*other));
                }
                count = count.div_ceil(2);
            }
            out.iter_mut().zip(rows).for_each(|(out, sum)| *out = rounded(*sum, divisor));
        }
        if partials.meta().size() == 0 {
            return Ok(Array::zeros(self.output.clone()));
        }
        let total = Array::unfilled(&self.output)?;
        match self.is_single {
            true => typed::<f32, f32>(partials, &total, self.divisor),
            false => with_accumulator!(self.output.dtype, typed(partials, &total, self.divisor)),
        }
        Ok(total)
    }
}

/// Writes the sum of each row of a tile.
///
/// # Safety
/// `tile` holds `rows` rows of `length` elements of `dtype`, and `sums` has room for one of each, elsewhere.
pub(super) unsafe fn sum_rows(dtype: DType, tile: *const u8, sums: *mut u8, rows: usize, length: usize, divisor: f64) {
    unsafe fn typed<T: Number, W: Number>(tile: *const u8, sums: *mut u8, rows: usize, length: usize, divisor: f64) {
        // SAFETY: the promise of `sum_rows`.
        let (tile, sums): (&[T], &mut [T]) = unsafe {
            (std::slice::from_raw_parts(tile.cast(), rows * length), std::slice::from_raw_parts_mut(sums.cast(), rows))
        };
        vectorize(
            #[inline(always)]
            || {
                for (sum, row) in sums.iter_mut().zip(tile.chunks_exact(length)) {
                    *sum = rounded(line_sum::<T, W>(row), divisor);
                }
            },
        );
    }
    // SAFETY: the caller's promise.
    unsafe { with_accumulator!(dtype, typed(tile, sums, rows, length, divisor)) }
}

#[inline(always)]
fn rounded<T: Number, W: Number>(sum: W, divisor: f64) -> T {
    if divisor == 1.0 { sum.cast() } else { T::of(sum.to_f64() / divisor) }
}

#[inline(always)]
fn add_tile<T: Number, W: Number>(walk: &Walk, tile: &[T], start: usize, sums: &mut [W]) {
    for Patch { done, offset, rows, columns } in walk.patches(start, tile.len()) {
        for (row, line) in tile[done..][..rows * columns].chunks_exact(columns).enumerate() {
            let sums = &mut sums[(offset + row as isize * walk.row_stride()) as usize..];
            if walk.column_stride() == 0 {
                sums[0] = sums[0].plus(line_sum(line));
            } else {
                for (sum, value) in sums[..columns].iter_mut().zip(line) {
                    *sum = sum.plus(value.cast());
                }
            }
        }
    }
}

#[inline(always)]
fn line_sum<T: Number, W: Number>(line: &[T]) -> W {
    let (whole, tail) = line.as_chunks::<LANES>();
    let mut total = W::ZERO;
    if !whole.is_empty() {
        let mut lanes: [W; LANES] = lane_sums(whole);
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] = lanes[lane].plus(lanes[lane + half]);
            }
        }
        total = lanes[0];
    }
    for value in tail {
        total = total.plus(value.cast());
    }
    total
}

#[inline(always)]
fn lane_sums<T: Number, W: Number>(rows: &[[T; LANES]]) -> [W; LANES] {
    #[cfg(target_arch = "x86_64")]
    if const { matches!(W::DTYPE, DType::F64) } && crate::cpu::Isa::best() != crate::cpu::Isa::Baseline {
        // SAFETY: this machine has AVX2, and `W` is `f64`.
        return unsafe { std::mem::transmute_copy(&lane_sums_avx2(rows)) };
    }
    let mut lanes = [W::ZERO; LANES];
    for row in rows {
        for lane in 0..LANES {
            lanes[lane] = lanes[lane].plus(row[lane].cast());
        }
    }
    lanes
}

/// Only the highest level of optimisation makes vectors of so short a loop, and it takes long over this crate.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn lane_sums_avx2<T: Number>(rows: &[[T; LANES]]) -> [std::arch::x86_64::__m256d; LANES / 4] {
    use std::arch::x86_64::*;
    let mut sums = [_mm256_setzero_pd(); LANES / 4];
    for row in rows {
        for (sum, four) in sums.iter_mut().zip(row.as_chunks::<4>().0) {
            // SAFETY: these are four floats of that width.
            let four = unsafe {
                match T::DTYPE == DType::F32 {
                    true => _mm256_cvtps_pd(_mm_loadu_ps(four.as_ptr().cast())),
                    false => _mm256_loadu_pd(four.as_ptr().cast()),
                }
            };
            *sum = _mm256_add_pd(*sum, four);
        }
    }
    sums
}
