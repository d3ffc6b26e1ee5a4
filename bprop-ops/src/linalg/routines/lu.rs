//! Elimination with row pivoting.

use std::f64::consts::LN_2;

use faer::Par;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};

use super::Matrix;
use super::memory::{copy, identity, matrix, with_stack};
use super::range::{Wide, exponent, is_moderate};
use super::triangular::Triangle;
use crate::compute::scratch::{OrFail, collected, filled};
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
    /// The powers of two that were taken out of each row and each column, if an entry was extreme.
    exponents: Option<[Vec<i32>; 2]>,
}

impl Lu {
    pub(in crate::linalg) fn new(mut factors: Matrix) -> Self {
        let side = factors.nrows();
        let (exponents, mut order) = (balance(&mut factors), collected(0..side).or_fail());
        let swaps = if side <= SMALL { eliminate } else { eliminate_in_blocks }(&mut factors, &mut order);
        Self { factors, order, swaps, exponents }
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

    /// The power of two that balancing took out of the determinant.
    fn lost_exponent(&self) -> i32 {
        self.exponents.iter().flatten().flatten().sum()
    }

    fn wide_determinant(&self) -> Wide {
        self.pivots().fold(Wide::ONE * self.parity(), |product, pivot| product * pivot).shifted(self.lost_exponent())
    }

    pub(in crate::linalg) fn determinant(&self) -> f64 {
        if self.is_singular() { 0.0 } else { self.wide_determinant().value() }
    }

    /// The sign of the determinant, and the logarithm of its magnitude.
    pub(in crate::linalg) fn log_determinant(&self) -> (f64, f64) {
        if self.is_singular() {
            return (0.0, f64::NEG_INFINITY);
        }
        let start = (self.parity(), f64::from(self.lost_exponent()) * LN_2);
        self.pivots().fold(start, |(sign, log), pivot| (sign * pivot.signum(), log + pivot.abs().ln()))
    }

    /// Solves the system of the matrix, or of its transpose.
    pub(in crate::linalg) fn solve(&self, rhs: Matrix, transposed: bool) -> Result<Matrix> {
        self.scaled_solution(rhs, transposed, None)
    }

    pub(in crate::linalg) fn inverse(&self, transposed: bool) -> Result<Matrix> {
        self.solve(identity(self.order.len(), self.order.len()), transposed)
    }

    /// The transposed inverse times the determinant, unless the matrix is too near to singular for that.
    pub(super) fn cofactors(&self) -> Option<Matrix> {
        let (side, determinant) = (self.order.len(), self.wide_determinant());
        let cofactors = self.scaled_solution(identity(side, side), true, Some(determinant)).ok()?;
        let is_just_large = || determinant.value().abs() > 1.0 && !cofactors.has_nan();
        (cofactors.is_all_finite() || is_just_large()).then_some(cofactors)
    }

    fn scaled_solution(&self, mut rhs: Matrix, transposed: bool, factor: Option<Wide>) -> Result<Matrix> {
        ensure!(!self.is_singular(), Value, "a matrix is singular");
        let exponents =
            self.exponents.as_ref().map(|[rows, columns]| if transposed { [columns, rows] } else { [rows, columns] });
        // The right-hand sides are balanced with the matrix, and each is then moved into range.
        let mut shifts = Vec::new();
        if let Some([before, _]) = exponents {
            let tops = (0..rhs.ncols()).map(|j| top_exponent(rhs.col_as_slice(j), before));
            shifts = collected(tops.map(|top| top - top.clamp(400, 1000)))?;
            shifts.iter().enumerate().for_each(|(j, &shift)| shift_down(rhs.col_as_slice_mut(j), before, shift));
        }
        if !transposed {
            self.reorder(&mut rhs, false);
        }
        for triangle in if transposed { [UPPER, LOWER] } else { [LOWER, UPPER] } {
            triangle.solve(&self.factors, transposed, &mut rhs);
        }
        if transposed {
            self.reorder(&mut rhs, true);
        }
        if let Some(factor) = factor.or(exponents.map(|_| Wide::ONE)) {
            for (j, column) in rhs.col_iter_mut().enumerate() {
                for (i, entry) in column.iter_mut().enumerate() {
                    *entry = (factor * *entry).shifted(exponents.map_or(0, |[_, after]| shifts[j] - after[i])).value();
                }
            }
        }
        Ok(rhs)
    }

    fn reorder(&self, matrix: &mut Matrix, backwards: bool) {
        let mut before = filled(0.0, self.order.len()).or_fail();
        for j in 0..matrix.ncols() {
            let column = matrix.col_as_slice_mut(j);
            before.copy_from_slice(column);
            for (i, &row) in self.order.iter().enumerate() {
                if backwards { column[row] = before[i] } else { column[i] = before[row] }
            }
        }
    }
}

/// Where elimination might leave the range, brings the largest entry of each row and column near 1, and returns the
/// exponents that they lost.
fn balance(a: &mut Matrix) -> Option<[Vec<i32>; 2]> {
    let side = a.nrows();
    let is_ordinary =
        |j| a.col_as_slice(j).iter().fold(true, |all, &entry| all & (is_moderate(entry) | (entry == 0.0)));
    if (0..side).all(is_ordinary) {
        return None;
    }
    let of_row = |i| (0..side).filter_map(|j| exponent(a[(i, j)])).max().unwrap_or(0);
    let rows = collected((0..side).map(of_row)).or_fail();
    let columns = collected((0..side).map(|j| top_exponent(a.col_as_slice(j), &rows))).or_fail();
    (0..side).for_each(|j| shift_down(a.col_as_slice_mut(j), &rows, columns[j]));
    Some([rows, columns])
}

/// The largest exponent in a column whose entries are divided by two to the `powers`.
fn top_exponent(column: &[f64], powers: &[i32]) -> i32 {
    column.iter().zip(powers).filter_map(|(&entry, power)| Some(exponent(entry)? - power)).max().unwrap_or(0)
}

fn shift_down(column: &mut [f64], powers: &[i32], more: i32) {
    column.iter_mut().zip(powers).for_each(|(entry, power)| *entry = libm::scalbn(*entry, -power - more));
}

/// The bits of a row's number that [`any_factors`] gives in its second column.
pub(in crate::linalg) const LOW_BITS: u32 = 20;

/// Both triangles of a matrix of any shape and rank, and the order of its rows in two columns.
pub(in crate::linalg) fn any_factors(x: Matrix) -> [Matrix; 2] {
    let attempt = |method: fn(&mut Matrix, &mut [usize]) -> usize| {
        let (mut factors, mut order) = (copy(&x), collected(0..x.nrows()).or_fail());
        method(&mut factors, &mut order);
        (factors, order)
    };
    // The library divides by a pivot of zero.
    let quick = (x.nrows().min(x.ncols()) > SMALL).then(|| attempt(eliminate_in_blocks));
    let (factors, order) = quick.filter(|quick| quick.0.is_all_finite()).unwrap_or_else(|| attempt(eliminate));
    [factors, matrix(order.len(), 2, |i, j| [order[i] >> LOW_BITS, order[i] % (1 << LOW_BITS)][j] as f64)]
}

/// Factors in place, and returns the number of row swaps. A column without a pivot is passed over.
fn eliminate(a: &mut Matrix, order: &mut [usize]) -> usize {
    let ((rows, columns), mut swaps) = (a.shape(), 0);
    for k in 0..rows.min(columns) {
        let column = a.col_as_slice(k);
        let best =
            (k..rows).fold(k, |best, i| if column[i].abs().total_cmp(&column[best].abs()).is_gt() { i } else { best });
        if best != k {
            faer::perm::swap_rows_idx(a.as_mut(), k, best);
            order.swap(k, best);
            swaps += 1;
        }
        let pivot = a[(k, k)];
        if pivot == 0.0 {
            continue;
        }
        a.col_as_slice_mut(k)[k + 1..].iter_mut().for_each(|entry| *entry /= pivot);
        let (done, rest) = a.as_mut().split_at_col_mut(k + 1);
        let ratios = &done.col(k).try_as_col_major().expect("columns are contiguous").as_slice()[k + 1..];
        for column in rest.col_iter_mut() {
            let column = column.try_as_col_major_mut().expect("columns are contiguous").as_slice_mut();
            let (above, below) = column.split_at_mut(k + 1);
            below.iter_mut().zip(ratios).for_each(|(entry, ratio)| *entry -= ratio * above[k]);
        }
    }
    swaps
}

/// [`eliminate`] by the library.
fn eliminate_in_blocks(a: &mut Matrix, order: &mut [usize]) -> usize {
    with_stack(lu_in_place_scratch::<usize, f64>(a.nrows(), a.ncols(), Par::Seq, <_>::default()), |stack| {
        let inverse_order = &mut filled(0, order.len()).or_fail();
        lu_in_place(a.as_mut(), order, inverse_order, Par::Seq, stack, <_>::default()).0.transposition_count
    })
}
