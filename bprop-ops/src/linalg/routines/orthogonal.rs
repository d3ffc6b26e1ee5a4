//! Decompositions with orthonormal factors, whose signs are fixed here.

use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size};
use faer::linalg::svd::ComputeSvdVectors;
use faer::{Conj, Par};

use super::memory::{identity, matrix, with_stack};
use super::range::exponent;
use super::{Matrix, scale, scale_column, spectral};
use crate::compute::scratch::collected;
use crate::prelude::*;

/// Entries whose magnitudes agree this closely count as tied, so that rounding does not choose a sign.
pub(super) const TIE: f64 = 1.0 - 1e-12;

/// The eigenvalues of the symmetric matrix that one triangle defines, and then the eigenvectors if they are wanted.
pub(in crate::linalg) fn eigen(x: &Matrix, lower: bool, with_vectors: bool) -> Result<Vec<Matrix>> {
    let mut x = matrix(x.nrows(), x.ncols(), |i, j| if (i >= j) == lower { x[(i, j)] } else { x[(j, i)] });
    let unit = normalize(&mut x)?;
    let [mut w, mut v] = spectral::eigen(&x, with_vectors)?;
    scale(&mut w, unit);
    fix_signs(&mut v, 0);
    Ok(if with_vectors { vec![w, v] } else { vec![w] })
}

/// `[q, r]`, where `r` has no negative entry on its diagonal.
pub(in crate::linalg) fn qr(mut x: Matrix, full: bool) -> Result<[Matrix; 2]> {
    let ((m, n), rank) = (x.shape(), x.nrows().min(x.ncols()));
    let mut q = identity(m, if full { m } else { rank });
    if rank == 0 {
        return Ok([q, x]);
    }
    require_finite(&x)?;
    // The scale of a column does not change `q`.
    let units = collected(x.col_iter().map(|column| unit_of(column.norm_max())))?;
    units.iter().enumerate().for_each(|(j, unit)| scale_column(&mut x, j, unit.recip()));
    let block = recommended_block_size::<f64>(m, n);
    let mut factors = matrix(block, rank, |_, _| 0.0);
    let request = qr_in_place_scratch::<f64>(m, n, block, Par::Seq, <_>::default());
    with_stack(request.or(reflect_scratch::<f64>(m, block, q.ncols())), |stack| {
        qr_in_place(x.as_mut(), factors.as_mut(), Par::Seq, stack, <_>::default());
        reflect(x.subcols(0, rank), factors.as_ref(), Conj::No, q.as_mut(), Par::Seq, stack);
    });
    (0..rank).for_each(|j| scale_column(&mut q, j, x[(j, j)].signum()));
    fix_signs(&mut q, rank);
    let r = matrix(q.ncols(), n, |i, j| if i <= j { x[(i, j)] * x[(i, i)].signum() * units[j] } else { 0.0 });
    Ok([q, r])
}

pub(in crate::linalg) fn singular_values(mut x: Matrix) -> Result<Matrix> {
    let unit = normalize(&mut x)?;
    let [mut s, ..] = spectral::svd(&x, ComputeSvdVectors::No)?;
    scale(&mut s, unit);
    Ok(s)
}

/// `[s, u, v]`
pub(in crate::linalg) fn svd(mut x: Matrix, full: bool) -> Result<[Matrix; 3]> {
    let rank = x.nrows().min(x.ncols());
    if rank == 0 {
        return Ok([0, x.nrows(), x.ncols()].map(|side| identity(side, if full { side } else { 0 })));
    }
    let unit = normalize(&mut x)?;
    let [mut s, mut u, mut v] =
        spectral::svd(&x, if full { ComputeSvdVectors::Full } else { ComputeSvdVectors::Thin })?;
    scale(&mut s, unit);
    (0..rank).for_each(|j| scale_column(&mut u, j, leading_sign(v.col_as_slice(j))));
    fix_signs(&mut u, rank);
    fix_signs(&mut v, 0);
    Ok([s, u, v])
}

/// Divides by a power of two near the largest entry, so that no square overflows, and returns that power.
fn normalize(x: &mut Matrix) -> Result<f64> {
    require_finite(x)?;
    let unit = unit_of(x.norm_max());
    scale(x, unit.recip());
    Ok(unit)
}

pub(super) fn unit_of(largest: f64) -> f64 {
    libm::scalbn(1.0, exponent(largest).unwrap_or(0).clamp(-1000, 1000))
}

pub(super) fn require_finite(x: &Matrix) -> Result<()> {
    ensure!(x.is_all_finite(), Value, "a matrix holds an infinity or NaN");
    Ok(())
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
