//! The library's eigenvalue and singular value decompositions, checked.
//!
//! Its quick method for large matrices, divide and conquer, can go wrong where many values are equal. So a result is
//! tried on a vector, and computed again by QR iteration if it fails.

use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::{Auto, Par};

use super::Matrix;
use super::memory::{full, matrix, times, with_stack};
use crate::prelude::*;

/// The side from which divide and conquer is tried.
const LARGE: usize = 128;

/// `[w, v]` of a symmetric matrix. `v` has no columns unless it is wanted.
pub(super) fn eigen(x: &Matrix, with_vectors: bool) -> Result<[Matrix; 2]> {
    let side = x.nrows();
    let (mut w, mut v) = (full(side, 1, 0.0), full(side, if with_vectors { side } else { 0 }, 0.0));
    let wanted = if with_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    try_methods(with_vectors && side >= LARGE, |recursion_threshold, is_doubted| {
        let params = SelfAdjointEvdParams { recursion_threshold, ..Auto::<f64>::auto() }.into();
        let outcome = with_stack(evd::self_adjoint_evd_scratch::<f64>(side, wanted, Par::Seq, params), |stack| {
            let (w, v) = (w.col_mut(0).as_diagonal_mut(), with_vectors.then_some(v.as_mut()));
            evd::self_adjoint_evd(x.as_ref(), w, v, Par::Seq, stack, params)
        });
        outcome.is_ok() && (!is_doubted || w.col_as_slice(0).is_sorted() && decomposes(x, &w, &v, &v))
    })?;
    Ok([w, v])
}

/// `[s, u, v]` of a matrix that is not empty.
pub(super) fn svd(x: &Matrix, wanted: ComputeSvdVectors) -> Result<[Matrix; 3]> {
    let ((m, n), with_vectors) = (x.shape(), wanted != ComputeSvdVectors::No);
    let vectors = |side| match wanted {
        ComputeSvdVectors::No => Matrix::new(),
        ComputeSvdVectors::Thin => full(side, m.min(n), 0.0),
        ComputeSvdVectors::Full => full(side, side, 0.0),
    };
    let (mut s, mut u, mut v) = (full(m.min(n), 1, 0.0), vectors(m), vectors(n));
    try_methods(with_vectors && m.min(n) >= LARGE, |recursion_threshold, is_doubted| {
        let params = SvdParams { recursion_threshold, ..Auto::<f64>::auto() }.into();
        let outcome = with_stack(svd::svd_scratch::<f64>(m, n, wanted, wanted, Par::Seq, params), |stack| {
            let [u, v] = [&mut u, &mut v].map(|vectors| with_vectors.then_some(vectors.as_mut()));
            svd::svd(x.as_ref(), s.col_mut(0).as_diagonal_mut(), u, v, Par::Seq, stack, params)
        });
        outcome.is_ok() && (!is_doubted || s.col_as_slice(0).iter().rev().is_sorted() && decomposes(x, &s, &u, &v))
    })?;
    Ok([s, u, v])
}

/// `succeeds` takes the side from which to divide and conquer, and whether to check the result.
fn try_methods(is_large: bool, mut succeeds: impl FnMut(usize, bool) -> bool) -> Result<()> {
    let is_done = is_large && succeeds(LARGE, true) || succeeds(usize::MAX, false);
    ensure!(is_done, Value, "the decomposition of a matrix did not converge");
    Ok(())
}

/// Whether `u` and `v` have orthonormal columns and `x = u · diag(values) · vᵀ`, along one irregular vector.
fn decomposes(x: &Matrix, values: &Matrix, u: &Matrix, v: &Matrix) -> bool {
    let tolerance = 16.0 * f64::EPSILON * (x.nrows().max(x.ncols()) as f64).sqrt();
    let probe = |len| matrix(len, 1, |i, _| libm::sin((i as f64 + 1.0).powi(2)));
    let agree = |a: &Matrix, b: &Matrix, size: f64| {
        matrix(a.nrows(), 1, |i, _| a[(i, 0)] - b[(i, 0)]).norm_l2() <= tolerance * size
    };
    let is_orthonormal = |vectors: &Matrix| {
        let z = probe(vectors.ncols());
        agree(&times(vectors.transpose(), times(vectors.as_ref(), z.as_ref()).as_ref()), &z, z.norm_l2())
    };
    let z = probe(x.ncols());
    let turned = times(v.transpose(), z.as_ref());
    let scaled = matrix(values.nrows(), 1, |i, _| values[(i, 0)] * turned[(i, 0)]);
    let rebuilt = times(u.subcols(0, values.nrows()), scaled.as_ref());
    agree(&rebuilt, &times(x.as_ref(), z.as_ref()), values.norm_max() * z.norm_l2())
        && is_orthonormal(u)
        && is_orthonormal(v)
}
