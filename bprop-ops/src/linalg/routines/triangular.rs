//! Triangular factors and systems.

use bprop::kernel::parallel;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve as library;
use faer::{MatMut, MatRef, Par};

use super::memory::{identity, matrix, with_stack};
use super::range::is_moderate;
use super::{Matrix, scalar};
use crate::compute::product::claim_library_buffer;
use crate::prelude::*;

/// Right-hand sides that one thread solves for at a time.
const BAND: usize = 128;
/// Up to this side, the library solves without matrix products.
const TINY: usize = 4;
/// Up to this many multiply-adds, plain loops are done before the library has started.
const FEW: usize = 256;

/// The part of a square matrix that is read.
#[derive(Clone, Copy)]
pub(in crate::linalg) struct Triangle {
    pub(in crate::linalg) lower: bool,
    pub(in crate::linalg) unit_diagonal: bool,
}

impl Triangle {
    /// Replaces `rhs` with the solution for this triangle of `matrix`, or for its transpose.
    pub(in crate::linalg) fn solve(self, matrix: &Matrix, transposed: bool, rhs: &mut Matrix) {
        let matrix: MatRef<f64> = if transposed { matrix.transpose() } else { matrix.as_ref() };
        let (lower, side) = (self.lower != transposed, matrix.nrows());
        if side * side * rhs.ncols() <= FEW {
            return Self { lower, ..self }.substitute(matrix, rhs.as_mut());
        }
        // The library multiplies by the reciprocals of the diagonal, which may leave the range.
        let suits_library = self.unit_diagonal || (0..side).all(|i| is_moderate(matrix[(i, i)]));
        let solve = match (lower, self.unit_diagonal) {
            (true, false) => library::solve_lower_triangular_in_place::<f64, f64, usize, usize>,
            (true, true) => library::solve_unit_lower_triangular_in_place,
            (false, false) => library::solve_upper_triangular_in_place,
            (false, true) => library::solve_unit_upper_triangular_in_place,
        };
        let mut rest = Some(rhs.as_mut());
        let bands = std::iter::from_fn(|| {
            let unsolved = rest.take().filter(|rest| rest.ncols() > 0)?;
            let width = BAND.min(unsolved.ncols());
            let (band, others) = unsolved.split_at_col_mut(width);
            rest = Some(others);
            Some(band)
        });
        parallel(bands, |band| {
            if !suits_library {
                return Self { lower, ..self }.substitute(matrix, band);
            } else if side > TINY {
                claim_library_buffer();
            }
            solve(matrix, band, Par::Seq);
        });
    }

    fn substitute(self, matrix: MatRef<f64>, rhs: MatMut<f64>) {
        let (matrix, rhs) =
            if self.lower { (matrix, rhs) } else { (matrix.reverse_rows_and_cols(), rhs.reverse_rows_mut()) };
        for mut column in rhs.col_iter_mut() {
            for j in 0..matrix.ncols() {
                let solved = if self.unit_diagonal { column[j] } else { column[j] / matrix[(j, j)] };
                column[j] = solved;
                (j + 1..matrix.nrows()).for_each(|i| column[i] -= matrix[(i, j)] * solved);
            }
        }
    }
}

/// The triangular factor of the symmetric part of `x`.
pub(in crate::linalg) fn cholesky(x: &Matrix, upper: bool) -> Result<Matrix> {
    let side = x.nrows();
    let mut l = matrix(side, side, |i, j| x[(i, j)].midpoint(x[(j, i)]));
    let outcome = with_stack(cholesky_in_place_scratch::<f64>(side, Par::Seq, <_>::default()), |stack| {
        cholesky_in_place(l.as_mut(), <_>::default(), Par::Seq, stack, <_>::default())
    });
    ensure!(outcome.is_ok(), Value, "a matrix is not positive definite");
    let entry = |i, j| if i >= j { l[(i, j)] } else { 0.0 };
    Ok(matrix(side, side, |i, j| if upper { entry(j, i) } else { entry(i, j) }))
}

/// The lower factor and 1, or else the identity and 0.
pub(in crate::linalg) fn cholesky_or_identity(x: &Matrix) -> [Matrix; 2] {
    cholesky(x, false).map_or_else(|_| [identity(x.nrows(), x.nrows()), scalar(0.0)], |l| [l, scalar(1.0)])
}
