//! Eigenvalues and eigenvectors of any square matrix, by the library's routine for real ones.

use bprop::num_complex::Complex64;
use faer::Par;
use faer::linalg::evd::{self, ComputeEigenvectors};

use super::Matrix;
use super::memory::{full, matrix, with_stack};
use super::unitary::ComplexMatrix;
use crate::compute::scratch::collected;
use crate::prelude::*;

/// The eigenvalues as a column, by real and then imaginary part, and unit eigenvectors if they are wanted.
pub(in crate::linalg) fn eigen(mut x: ComplexMatrix, with_vectors: bool) -> Result<Vec<ComplexMatrix>> {
    // The library's eigenvectors are right only if the largest entry is near 1, which balancing changes.
    let (first_unit, scales) = (x.normalize()?, balance(&mut x)?);
    let unit = first_unit * x.normalize()?;
    let ([a, b], side) = (x.parts(), scales.len());
    // The real matrix `[[a, -b], [b, a]]` also has the conjugate of each eigenvalue. A shift moves ours above the axis.
    let shift = if b.norm_max() == 0.0 { 0.0 } else { 1.5 * b.norm_l2() + 1.5 * a.norm_l2() };
    let shifted = |i, j| b[(i, j)] + if i == j { shift } else { 0.0 };
    let block = |i: usize, j: usize| match (i < side, j < side) {
        (true, false) => -shifted(i, j - side),
        (false, true) => shifted(i - side, j),
        _ => a[(i % side, j % side)],
    };
    let real_side = if shift == 0.0 { side } else { 2 * side };
    let (w, v) = of_real(&matrix(real_side, real_side, block), with_vectors)?;
    let mut order = collected((0..real_side).filter(|&j| shift == 0.0 || w[(j, 0)].im > 0.0))?;
    ensure!(order.len() == side, Value, "the decomposition of a matrix did not converge");
    let key = |j: usize| [w[(j, 0)].re + 0.0, w[(j, 0)].im];
    order.sort_by(|&i, &j| key(i)[0].total_cmp(&key(j)[0]).then(key(i)[1].total_cmp(&key(j)[1])));

    let values = ComplexMatrix::new(side, 1, &|j, _| (w[(order[j], 0)] - Complex64::I * shift) * unit);
    let vectors = with_vectors.then(|| {
        let mut vectors = ComplexMatrix::new(side, side, &|i, j| v[(i, order[j])] * scales[i]);
        for j in 0..side {
            let length = vectors.column(j).iter().fold(0.0, |length, entry| entry.norm().hypot(length));
            vectors.column_mut(j).iter_mut().for_each(|entry| *entry /= length);
            vectors.fix_phase(j);
        }
        vectors
    });
    Ok([values].into_iter().chain(vectors).collect())
}

/// The library lists two conjugate eigenvalues together, and their vectors as the two parts of the first.
fn of_real(x: &Matrix, with_vectors: bool) -> Result<(ComplexMatrix, ComplexMatrix)> {
    let (side, wanted) = (x.nrows(), if with_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No });
    let [mut real, mut imag, mut parts] = [1, 1, side * usize::from(with_vectors)].map(|count| full(side, count, 0.0));
    let scratch = evd::evd_scratch::<f64>(side, ComputeEigenvectors::No, wanted, Par::Seq, Default::default());
    let outcome = with_stack(scratch, |stack| {
        let [real, imag] = [&mut real, &mut imag].map(|values| values.col_mut(0).as_diagonal_mut());
        let parts = with_vectors.then_some(parts.as_mut());
        evd::evd_real(x.as_ref(), real, imag, None, parts, Par::Seq, stack, Default::default())
    });
    ensure!(outcome.is_ok(), Value, "the decomposition of a matrix did not converge");
    let mut is_second = false;
    let firsts = collected((0..side).map(|j| {
        let first = j - usize::from(is_second);
        is_second = !is_second && imag[(j, 0)] != 0.0;
        first
    }))?;
    let turned = |j: usize, z: Complex64| if firsts[j] == j { z } else { z.conj() };
    let value = |j: usize, _| turned(j, Complex64::new(real[(firsts[j], 0)], imag[(firsts[j], 0)]));
    let entry = |i: usize, j: usize| {
        let second = if imag[(firsts[j], 0)] == 0.0 { 0.0 } else { parts[(i, firsts[j] + 1)] };
        turned(j, Complex64::new(parts[(i, firsts[j])], second))
    };
    Ok((ComplexMatrix::new(side, 1, &value), ComplexMatrix::new(side, parts.ncols(), &entry)))
}

/// Scales rows and columns by powers of two until each pair is about equally long, and returns those of the columns.
///
/// That keeps the eigenvalues, and keeps large entries from drowning small ones.
fn balance(x: &mut ComplexMatrix) -> Result<Vec<f64>> {
    const MOST_SWEEPS: usize = 64;
    let side = x.column(0).len();
    let mut scales = collected((0..side).map(|_| 1.0))?;
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for k in 0..side {
            let (column, row): (f64, f64) =
                (x.column(k).iter().map(Complex64::l1_norm).sum(), (0..side).map(|j| x[(k, j)].l1_norm()).sum());
            let factor = (0.5 * (row / column).log2()).round().exp2();
            if factor.is_normal() && column * factor + row / factor < 0.95 * (column + row) {
                x.column_mut(k).iter_mut().for_each(|entry| *entry *= factor);
                (0..side).for_each(|j| x[(k, j)] /= factor);
                (scales[k], is_settled) = (scales[k] * factor, false);
            }
        }
        if is_settled {
            break;
        }
    }
    Ok(scales)
}
