//! Decompositions with orthonormal factors, whose signs are fixed here.

use faer::Side;

use super::{Matrix, scale, scale_column};
use crate::prelude::*;

/// Entries whose magnitudes agree this closely count as tied, so that rounding does not choose a sign.
const TIE: f64 = 1.0 - 1e-12;

/// The eigenvalues of the symmetric matrix that one triangle defines, and then the eigenvectors if they are wanted.
pub(in crate::linalg) fn eigen(x: &Matrix, lower: bool, with_vectors: bool) -> Result<Vec<Matrix>> {
    let mut x = Matrix::from_fn(x.nrows(), x.ncols(), |i, j| if (i >= j) == lower { x[(i, j)] } else { x[(j, i)] });
    let unit = normalize(&mut x)?;
    if !with_vectors {
        return Ok(vec![column(&x.self_adjoint_eigenvalues(Side::Lower).map_err(diverged)?, unit)]);
    }
    let eigen = x.self_adjoint_eigen(Side::Lower).map_err(diverged)?;
    let mut vectors = eigen.U().to_owned();
    fix_signs(&mut vectors, 0);
    Ok(vec![column(eigen.S().column_vector().iter(), unit), vectors])
}

/// `[q, r]`, where `r` has no negative entry on its diagonal.
pub(in crate::linalg) fn qr(mut x: Matrix, full: bool) -> Result<[Matrix; 2]> {
    let (rows, rank) = (x.nrows(), x.nrows().min(x.ncols()));
    if rank == 0 {
        return Ok([Matrix::identity(rows, if full { rows } else { 0 }), x]);
    }
    let unit = normalize(&mut x)?;
    let qr = x.qr();
    let (mut q, r) = (if full { qr.compute_Q() } else { qr.compute_thin_Q() }, qr.thin_R());
    let signs: Vec<f64> = (0..rank).map(|i| r[(i, i)].signum()).collect();
    signs.iter().enumerate().for_each(|(j, &sign)| scale_column(&mut q, j, sign));
    fix_signs(&mut q, rank);
    let entry = |i, j| if i <= j && i < rank { r[(i, j)] * signs[i] * unit } else { 0.0 };
    let r = Matrix::from_fn(q.ncols(), x.ncols(), entry);
    Ok([q, r])
}

pub(in crate::linalg) fn singular_values(mut x: Matrix) -> Result<Matrix> {
    let unit = normalize(&mut x)?;
    let is_empty = x.nrows().min(x.ncols()) == 0;
    Ok(column(&if is_empty { Vec::new() } else { x.singular_values().map_err(diverged)? }, unit))
}

/// `[s, u, v]`
pub(in crate::linalg) fn svd(mut x: Matrix, full: bool) -> Result<[Matrix; 3]> {
    let rank = x.nrows().min(x.ncols());
    if rank == 0 {
        return Ok([0, x.nrows(), x.ncols()].map(|side| Matrix::identity(side, if full { side } else { 0 })));
    }
    let unit = normalize(&mut x)?;
    let svd = if full { x.svd() } else { x.thin_svd() }.map_err(diverged)?;
    let (mut u, mut v) = (svd.U().to_owned(), svd.V().to_owned());
    (0..rank).for_each(|j| scale_column(&mut u, j, leading_sign(v.col_as_slice(j))));
    fix_signs(&mut u, rank);
    fix_signs(&mut v, 0);
    Ok([column(svd.S().column_vector().iter(), unit), u, v])
}

/// Divides by a power of two near the largest entry, so that no square overflows, and returns that power.
fn normalize(x: &mut Matrix) -> Result<f64> {
    ensure!(x.is_all_finite(), Value, "a matrix holds an infinity or NaN");
    let unit = x.norm_max().log2().floor().clamp(-1000.0, 1000.0).exp2();
    scale(x, unit.recip());
    Ok(unit)
}

fn diverged<E>(_: E) -> bprop::Error {
    error!(Value, "the decomposition of a matrix did not converge")
}

fn column<'a>(values: impl IntoIterator<Item = &'a f64>, unit: f64) -> Matrix {
    let values: Vec<f64> = values.into_iter().map(|value| value * unit).collect();
    Matrix::from_fn(values.len(), 1, |i, _| values[i])
}

/// Makes the entry of largest magnitude positive in each column from `first` on.
fn fix_signs(matrix: &mut Matrix, first: usize) {
    for j in first..matrix.ncols() {
        let sign = leading_sign(matrix.col_as_slice(j));
        scale_column(matrix, j, sign);
    }
}

/// The sign of the first entry of largest magnitude.
fn leading_sign(column: &[f64]) -> f64 {
    let largest = column.iter().fold(0.0, |largest, value| value.abs().max(largest));
    column.iter().find(|value| value.abs() >= largest * TIE).map_or(1.0, |value| value.signum())
}
