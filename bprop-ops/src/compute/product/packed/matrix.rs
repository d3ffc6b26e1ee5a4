//! Matrices as addresses and strides, and copies between their layouts.

use std::ops::Range;

use ndarray::{ArrayRef, Ix2};

use super::vector::{MOST_LANES, Vector};
use crate::compute::views::prefetch;

/// Where the elements of a matrix are. It borrows nothing.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub start: *mut f32,
    pub rows: usize,
    pub columns: usize,
    pub down: isize,
    pub across: isize,
}

// SAFETY: an address gives no access without further unsafe code.
unsafe impl Sync for Matrix {}

impl Matrix {
    /// The elements of `view`, which must be `f32` to be read.
    pub fn of<T>(view: &ArrayRef<T, Ix2>) -> Self {
        let ((rows, columns), strides) = (view.dim(), view.strides());
        Self { start: view.as_ptr().cast_mut().cast(), rows, columns, down: strides[0], across: strides[1] }
    }

    /// Rows that follow each other without a gap.
    pub fn dense(start: *mut f32, rows: usize, columns: usize) -> Self {
        Self { start, rows, columns, down: columns as isize, across: 1 }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_offset(row as isize * self.down + column as isize * self.across)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { start: self.start, rows: self.columns, columns: self.rows, down: self.across, across: self.down }
    }

    /// The rows of `range` that exist.
    #[inline(always)]
    pub fn rows(self, range: Range<usize>) -> Self {
        Self { start: self.at(range.start, 0), rows: range.end.min(self.rows) - range.start, ..self }
    }

    /// The columns of `range` that exist.
    #[inline(always)]
    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }
}

/// Copies `from` into `to`, whose rows may be longer, up to a whole vector, and then end in zeros.
///
/// # Safety
/// The machine must have `V`, both matrices must be valid, and nothing else may use `to`.
pub(super) unsafe fn copy<V: Vector>(to: &Matrix, from: &Matrix) {
    // SAFETY: each loop stays within the rows and columns of both.
    unsafe {
        V::enable(
            #[inline(always)]
            || match (*to, *from) {
                (to @ Matrix { across: 1, .. }, from @ Matrix { across: 1, .. }) => copy_rows::<V>(to, from),
                (to @ Matrix { across: 1, .. }, from @ Matrix { down: 1, .. }) => {
                    for column in (0..from.columns).step_by(V::LANES) {
                        let (to, from) =
                            (to.columns(column..column + V::LANES), from.columns(column..column + V::LANES));
                        for row in (0..from.rows).step_by(V::LANES) {
                            transpose_square::<V>(to.rows(row..row + V::LANES), from.rows(row..row + V::LANES));
                        }
                    }
                }
                (to, from) => {
                    for row in 0..to.rows {
                        for column in 0..to.columns {
                            *to.at(row, column) = if column < from.columns { *from.at(row, column) } else { 0.0 };
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn copy_rows<V: Vector>(to: Matrix, from: Matrix) {
    for column in (0..from.columns).step_by(V::LANES) {
        for row in 0..from.rows {
            // The rows that follow are usually copied next.
            prefetch(from.at(row + from.rows, column));
            // SAFETY: the counts end where the rows do.
            unsafe {
                V::load(from.at(row, column), from.columns - column).store(to.at(row, column), to.columns - column)
            }
        }
    }
}

/// Copies at most a vector each way, from contiguous columns to contiguous rows.
#[inline(always)]
unsafe fn transpose_square<V: Vector>(to: Matrix, from: Matrix) {
    // SAFETY: the arguments are the sizes of the two matrices.
    unsafe {
        // With constant sizes, the common case has no branch.
        if from.rows == V::LANES && from.columns == V::LANES {
            transpose_part::<V>(to, from, [V::LANES; 3]);
        } else {
            transpose_part::<V>(to, from, [from.rows, from.columns, to.columns]);
        }
    }
}

#[inline(always)]
unsafe fn transpose_part<V: Vector>(to: Matrix, from: Matrix, [rows, columns, padded]: [usize; 3]) {
    // SAFETY: only the given rows and columns are touched.
    unsafe {
        let mut square = [V::splat(0.0); MOST_LANES];
        for (column, vector) in square[..V::LANES].iter_mut().enumerate() {
            if column < columns {
                prefetch(from.at(0, column + V::LANES));
                *vector = V::load(from.at(0, column), rows);
            }
        }
        for round in 0..V::LANES.ilog2() {
            let before = square;
            for i in 0..V::LANES / 2 {
                [square[2 * i], square[2 * i + 1]] = before[i].interleave(before[i + V::LANES / 2], round);
            }
        }
        for (row, vector) in square[..V::LANES].iter().enumerate() {
            if row < rows {
                vector.store(to.at(row, 0), padded);
            }
        }
    }
}
