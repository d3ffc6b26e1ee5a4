//! Our own `f32` product for AVX2 and AVX-512.
//!
//! The library's falls to half of the peak or less on large or transposed operands, which dense layers are made of.
//! Here the inner extent alone decides the order of each sum, so results repeat to the bit however the work is cut.

mod blocks;
mod matrix;
#[cfg(test)]
mod tests;
mod tile;
mod vector;

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::{__m256, __m512};

use bprop_core::kernel::parallel;
use bprop_core::{DType, Real, threads};
use ndarray::{ArrayView2, ArrayViewMut2};

use super::Mode;
use crate::compute::split::{pairs, ranges};
use matrix::Matrix;
use tile::{Addend, TILE_ROWS};
use vector::Vector;

/// The elements of a part of the result that is large enough to lose nothing by standing alone.
const LARGE_PART: usize = 256 << 10;

/// The product for an instruction set that this machine has.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    multiply: unsafe fn(Matrix, Matrix, Matrix, Addend),
    lanes: usize,
}

impl Kernel {
    /// The widest first.
    pub(super) fn available() -> impl Iterator<Item = Self> {
        let (avx2, avx512) = (has!("avx2") && has!("fma"), has!("avx512f"));
        (avx2 && avx512).then(Self::of::<__m512>).into_iter().chain(avx2.then(Self::of::<__m256>))
    }

    fn of<V: Vector>() -> Self {
        Self { multiply: blocks::multiply::<V>, lanes: V::LANES }
    }

    /// The best kernel for `a · b`, unless the library suits it better, as it does a product with a vector.
    pub(super) fn choose<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Option<Self> {
        let suits = T::DTYPE == DType::F32 && a.nrows().min(a.ncols()).min(b.ncols()) > 1;
        // Unoptimised, ours is hundreds of times slower than the library's, which is written in assembly.
        Self::available().next().filter(|_| suits && !cfg!(debug_assertions))
    }

    /// Computes `a · b` into `c` in at most `most_tasks` tasks. Panics unless they agree, are `f32` and have elements.
    pub(super) fn product<T: Real>(
        self,
        mut c: ArrayViewMut2<T>,
        a: ArrayView2<T>,
        b: ArrayView2<T>,
        mode: Mode<T>,
        most_tasks: usize,
    ) {
        assert_eq!((T::DTYPE, c.dim(), a.ncols()), (DType::F32, (a.nrows(), b.ncols()), b.nrows()));
        assert!(!a.is_empty() && !b.is_empty());
        let is_turned = {
            let [c, a, b] = [Matrix::of(&c), Matrix::of(&a), Matrix::of(&b)];
            self.cost(c.transposed(), a.transposed()) < self.cost(c, b)
        };
        let addend = match mode {
            Mode::Overwrite => Addend::Nothing,
            Mode::AddToRow(row) if !is_turned && row.len() == c.ncols() => Addend::Row(row.as_ptr().cast()),
            _ => {
                mode.prepare(c.view_mut());
                Addend::Destination
            }
        };
        let (c, a, b) = if is_turned { (c.reversed_axes(), b.t(), a.t()) } else { (c, a.view(), b.view()) };
        // SAFETY: the views and the row are borrowed for the call, and were just checked.
        unsafe { self.share(Matrix::of(&c), Matrix::of(&a), Matrix::of(&b), addend, most_tasks) }
    }

    unsafe fn share(self, c: Matrix, a: Matrix, b: Matrix, addend: Addend, most_tasks: usize) {
        if most_tasks == 1 {
            // SAFETY: `available` found the instructions, and the caller vouches for the matrices.
            return unsafe { (self.multiply)(c, a, b, addend) };
        }
        let tasks = most_tasks.min(threads() * (c.rows * c.columns / LARGE_PART / threads()).max(1));
        let (down, across) = self.grid(c, a, b, tasks);
        let parts = pairs(ranges(c.rows, down, TILE_ROWS), ranges(c.columns, across, self.lanes));
        let whole = &(c, a, b, addend);
        parallel(parts, |(rows, columns)| {
            let (c, a, b, addend) = whole;
            let addend = addend.starting_at(columns.start);
            // SAFETY: as above, and the parts of a grid do not overlap.
            unsafe {
                (self.multiply)(c.rows(rows.clone()).columns(columns.clone()), a.rows(rows), b.columns(columns), addend)
            }
        });
    }

    /// Roughly the time, in multiply-adds, with vectors along the rows of `c`.
    fn cost(self, c: Matrix, b: Matrix) -> usize {
        let padded = c.columns.next_multiple_of(self.lanes);
        let rearranging = |matrix: Matrix| match (matrix.down, matrix.across) {
            (_, 1) => 0,
            (1, _) => matrix.rows * padded * self.lanes,
            _ => matrix.rows * padded * self.lanes * 4,
        };
        // A tile that is one vector wide waits for its loads.
        c.rows * b.rows * padded.max(2 * self.lanes) + rearranging(b) + 2 * rearranging(c)
    }

    /// The parts down and across `c`, `tasks` in all, whose largest takes the least time.
    fn grid(self, c: Matrix, a: Matrix, b: Matrix, tasks: usize) -> (usize, usize) {
        let time = |&(down, across): &(usize, usize)| {
            let rows = c.rows.div_ceil(down).next_multiple_of(TILE_ROWS);
            let columns = c.columns.div_ceil(across).next_multiple_of(self.lanes);
            // Each part reads its rows of `a` and its columns of `b`, and rearranging them takes longer.
            let (of_a, of_b) = (if a.across == 1 { 8 } else { 16 }, if b.across == 1 { 16 } else { 24 });
            rows * columns + rows * of_a + columns * of_b
        };
        let grids = (1..=tasks).rev().map(|down| (down, tasks / down));
        grids.min_by_key(time).unwrap_or((1, 1))
    }
}
