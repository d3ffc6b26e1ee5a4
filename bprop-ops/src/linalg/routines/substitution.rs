//! Large triangular systems, solved where they lie: by halves, so that nearly all the work is matrix products.

use std::ops::Range;

use bprop::kernel::{parallel, vectorize};
use ndarray::ArrayView2;

use super::triangular::Triangle;
use crate::compute::product::{Mode, product};
use crate::compute::views::{matrix, matrix_mut};
use crate::prelude::*;

/// The least side and number of right-hand sides that repay the products.
const LARGE: (usize, usize) = (64, 16);
/// The most rows that are solved one by one.
const LEAF: usize = 16;

impl Triangle {
    /// Solves each system of this triangle of `a`, or of its transpose, if they are large, and says whether it did.
    pub(in crate::linalg) fn solve_large<T: Real>(self, a: &In<T>, transposed: bool, b: &In<T>, y: &mut [T]) -> bool {
        let (_, side, columns) = b.shape().around(a.shape().len() - 2);
        let is_large = side >= LARGE.0 && columns >= LARGE.1;
        if is_large {
            let (a, b, triangle) = (&a[..], &b[..], Self { lower: self.lower != transposed, ..self });
            parallel(y.chunks_mut(side * columns).enumerate(), |(at, y)| {
                y.iter_mut().zip(&b[at * side * columns..]).for_each(|(y, &b)| *y = -b);
                let system = System { triangle, entries: &a[at * side * side..], side, transposed, columns };
                system.solve(0..side, y);
            });
        }
        is_large
    }
}

struct System<'a, T> {
    /// The part that is read, after the transposition.
    triangle: Triangle,
    entries: &'a [T],
    side: usize,
    transposed: bool,
    columns: usize,
}

impl<T: Real> System<'_, T> {
    fn block(&self, rows: &Range<usize>, columns: &Range<usize>) -> ArrayView2<'_, T> {
        let (down, across) = if self.transposed { (columns, rows) } else { (rows, columns) };
        let block =
            matrix(&self.entries[down.start * self.side + across.start..], (down.len(), across.len()), self.side);
        if self.transposed { block.reversed_axes() } else { block }
    }

    /// Turns some rows of the negated right-hand sides into those of the solution. Negated, they are only added to.
    fn solve(&self, rows: Range<usize>, y: &mut [T]) {
        if rows.len() <= LEAF {
            return self.substitute(self.block(&rows, &rows), y);
        }
        let middle = rows.start + (rows.len() / 2).next_multiple_of(LEAF);
        let (top, bottom) = y.split_at_mut((middle - rows.start) * self.columns);
        let (top, bottom) = ((rows.start..middle, top), (middle..rows.end, bottom));
        let ((first, solved), (second, rest)) = if self.triangle.lower { (top, bottom) } else { (bottom, top) };
        self.solve(first.clone(), solved);
        let target = matrix_mut(rest, (second.len(), self.columns), self.columns);
        let solved = matrix(solved, (first.len(), self.columns), self.columns);
        product(target, self.block(&second, &first), solved, Mode::Accumulate);
        self.solve(second, rest);
    }

    #[inline(never)]
    fn substitute(&self, block: ArrayView2<T>, y: &mut [T]) {
        let (Triangle { lower, unit_diagonal }, count, width) = (self.triangle, block.nrows(), self.columns);
        vectorize(
            #[inline(always)]
            || {
                for turn in 0..count {
                    let i = if lower { turn } else { count - 1 - turn };
                    let (above, rest) = y.split_at_mut(i * width);
                    let (row, below) = rest.split_at_mut(width);
                    let (first, solved) = if lower { (0, above) } else { (i + 1, below) };
                    for j in 0..turn {
                        let (factor, known) = (block[(i, first + j)], &solved[j * width..][..width]);
                        (0..width).for_each(|at| row[at] = factor.mul_add(known[at], row[at]));
                    }
                    let pivot = if unit_diagonal { T::ONE } else { block[(i, i)] };
                    row.iter_mut().for_each(|entry| *entry = (T::ZERO - *entry) / pivot);
                }
            },
        );
    }
}
