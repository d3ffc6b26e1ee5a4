//! Matrices and working memory for the library. Each function [fails](OrFail) where memory runs out.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::{Accum, MatRef, Par};

use super::Matrix;
use crate::compute::product::claim_library_buffer;
use crate::compute::scratch::{OrFail, allocated};

pub(super) fn matrix(rows: usize, columns: usize, entry: impl FnMut(usize, usize) -> f64) -> Matrix {
    let mut matrix = Matrix::new();
    allocated(rows.saturating_mul(columns).saturating_mul(8), || matrix.try_reserve(rows, columns)).or_fail();
    matrix.resize_with(rows, columns, entry);
    matrix
}

pub(super) fn full(rows: usize, columns: usize, value: f64) -> Matrix {
    matrix(rows, columns, |_, _| value)
}

pub(super) fn identity(rows: usize, columns: usize) -> Matrix {
    matrix(rows, columns, |i, j| f64::from(i == j))
}

pub(super) fn copy(x: &Matrix) -> Matrix {
    matrix(x.nrows(), x.ncols(), |i, j| x[(i, j)])
}

pub(super) fn times(a: MatRef<f64>, b: MatRef<f64>) -> Matrix {
    let mut product = full(a.nrows(), b.ncols(), 0.0);
    claim_library_buffer();
    faer::linalg::matmul::matmul(product.as_mut(), Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

/// Lends a routine of the library the memory that it asks for.
pub(super) fn with_stack<R>(request: StackReq, routine: impl FnOnce(&mut MemStack) -> R) -> R {
    claim_library_buffer();
    routine(MemStack::new(&mut allocated(request.size_bytes(), || MemBuffer::try_new(request)).or_fail()))
}
