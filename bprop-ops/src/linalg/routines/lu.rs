//! Elimination with row pivoting.

use faer::Par;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};

use super::Matrix;
use super::triangular::Triangle;
use crate::prelude::*;

/// Up to this side, plain loops are quicker than the library. They also divide where it multiplies by a reciprocal,
/// so rows that are equal leave a pivot of exactly zero.
const SMALL: usize = 16;

const LOWER: Triangle = Triangle { lower: true, unit_diagonal: true };
const UPPER: Triangle = Triangle { lower: false, unit_diagonal: false };

/// The factors of a square matrix whose rows were reordered.
pub(in crate::linalg) struct Lu {
    /// Both triangles. What follows a zero pivot is meaningless.
    factors: Matrix,
    /// For each row of the factors, the row of the matrix.
    order: Vec<usize>,
    swaps: usize,
}

impl Lu {
    pub(in crate::linalg) fn new(mut factors: Matrix) -> Self {
        let side = factors.nrows();
        let mut order: Vec<usize> = (0..side).collect();
        let swaps = if side <= SMALL {
            eliminate(&mut factors, &mut order)
        } else {
            let mut memory = MemBuffer::new(lu_in_place_scratch::<usize, f64>(side, side, Par::Seq, <_>::default()));
            let (inverse_order, stack) = (&mut vec![0; side], MemStack::new(&mut memory));
            let (info, _) = lu_in_place(factors.as_mut(), &mut order, inverse_order, Par::Seq, stack, <_>::default());
            info.transposition_count
        };
        Self { factors, order, swaps }
    }

    fn pivots(&self) -> impl Iterator<Item = f64> {
        (0..self.order.len()).map(|i| self.factors[(i, i)])
    }

    fn is_singular(&self) -> bool {
        self.pivots().take_while(|pivot| !pivot.is_nan()).any(|pivot| pivot == 0.0)
    }

    fn parity(&self) -> f64 {
        if self.swaps.is_multiple_of(2) { 1.0 } else { -1.0 }
    }

    pub(in crate::linalg) fn determinant(&self) -> f64 {
        if self.is_singular() { 0.0 } else { self.parity() * self.pivots().product::<f64>() }
    }

    /// The sign of the determinant, and the logarithm of its magnitude.
    pub(in crate::linalg) fn log_determinant(&self) -> (f64, f64) {
        if self.is_singular() {
            return (0.0, f64::NEG_INFINITY);
        }
        self.pivots().fold((self.parity(), 0.0), |(sign, log), pivot| (sign * pivot.signum(), log + pivot.abs().ln()))
    }

    /// Solves the system of the matrix, or of its transpose.
    pub(in crate::linalg) fn solve(&self, mut rhs: Matrix, transposed: bool) -> Result<Matrix> {
        ensure!(!self.is_singular(), Value, "a matrix is singular");
        if !transposed {
            self.reorder(&mut rhs, false);
        }
        for triangle in if transposed { [UPPER, LOWER] } else { [LOWER, UPPER] } {
            triangle.solve(&self.factors, transposed, &mut rhs);
        }
        if transposed {
            self.reorder(&mut rhs, true);
        }
        Ok(rhs)
    }

    pub(in crate::linalg) fn inverse(&self, transposed: bool) -> Result<Matrix> {
        self.solve(Matrix::identity(self.order.len(), self.order.len()), transposed)
    }

    fn reorder(&self, matrix: &mut Matrix, backwards: bool) {
        let mut before = vec![0.0; self.order.len()];
        for j in 0..matrix.ncols() {
            let column = matrix.col_as_slice_mut(j);
            before.copy_from_slice(column);
            for (i, &row) in self.order.iter().enumerate() {
                if backwards { column[row] = before[i] } else { column[i] = before[row] }
            }
        }
    }
}

/// Factors in place, and returns the number of row swaps.
fn eliminate(a: &mut Matrix, order: &mut [usize]) -> usize {
    let (side, mut swaps) = (order.len(), 0);
    for k in 0..side {
        let column = a.col_as_slice(k);
        let best =
            (k..side).fold(k, |best, i| if column[i].abs().total_cmp(&column[best].abs()).is_gt() { i } else { best });
        if best != k {
            faer::perm::swap_rows_idx(a.as_mut(), k, best);
            order.swap(k, best);
            swaps += 1;
        }
        let (pivot, mut ratios) = (a[(k, k)], [0.0; SMALL]);
        for (ratio, entry) in ratios.iter_mut().zip(&mut a.col_as_slice_mut(k)[k + 1..]) {
            *entry /= pivot;
            *ratio = *entry;
        }
        for j in k + 1..side {
            let (above, below) = a.col_as_slice_mut(j).split_at_mut(k + 1);
            below.iter_mut().zip(&ratios).for_each(|(entry, ratio)| *entry -= ratio * above[k]);
        }
    }
    swaps
}
