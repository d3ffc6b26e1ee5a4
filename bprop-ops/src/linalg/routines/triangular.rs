//! Triangular factors and systems.

use bprop::kernel::parallel;
use faer::linalg::triangular_solve as library;
use faer::{MatRef, Par, Side};

use super::Matrix;
use crate::prelude::*;

/// Right-hand sides that one thread solves for at a time.
const BAND: usize = 128;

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
        let solve = match (self.lower != transposed, self.unit_diagonal) {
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
        parallel(bands, |band| solve(matrix, band, Par::Seq));
    }
}

/// The triangular factor of the symmetric part of `x`.
pub(in crate::linalg) fn cholesky(x: &Matrix, upper: bool) -> Result<Matrix> {
    let symmetric = Matrix::from_fn(x.nrows(), x.ncols(), |i, j| x[(i, j)].midpoint(x[(j, i)]));
    let factored = symmetric.llt(Side::Lower).map_err(|_| error!(Value, "a matrix is not positive definite"))?;
    Ok(if upper { factored.L().transpose() } else { factored.L() }.to_owned())
}
