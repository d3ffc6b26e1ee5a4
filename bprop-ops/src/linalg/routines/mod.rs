//! Routines on one matrix at a time.
//!
//! Those of the library work in `f64` whatever the dtype, so that they are compiled once.

pub(super) mod cofactor;
pub(super) mod exponential;
pub(super) mod general;
pub(super) mod lu;
mod memory;
pub(super) mod orthogonal;
mod range;
mod spectral;
mod substitution;
pub(super) mod tiny;
pub(super) mod triangular;
pub(super) mod unitary;

use std::sync::OnceLock;

use bprop::kernel::parallel;

use crate::prelude::*;
use memory::{full, matrix};

pub(super) type Matrix = faer::Mat<f64>;

/// The multiply-adds that repay a task for another thread.
const PIECE: usize = 1 << 16;
/// The multiply-adds that take as long as setting up one matrix.
const SETUP: usize = 1 << 10;

/// Applies `routine` to each matrix of the first input and its counterparts in the others, and writes one result into
/// each output. An input with one axis fewer than the first holds columns.
pub(super) fn for_each_matrix<T: Real>(
    inputs: &[&In<T>],
    outputs: &mut [&mut [T]],
    routine: &(dyn Fn(Vec<Matrix>) -> Result<Vec<Matrix>> + Sync),
) -> Result<()> {
    if outputs.iter().all(|output| output.is_empty()) {
        return Ok(());
    }
    let leading = inputs[0].shape().len() - 2;
    let (count, rows, _) = inputs[0].shape().around(leading);
    let inputs: Vec<(&[T], usize)> = inputs.iter().map(|x| (&x[..], x.shape().around(leading).2)).collect();
    let sizes: Vec<usize> = outputs.iter().map(|output| output.len() / count).collect();
    let per_piece = PIECE.div_ceil(SETUP + rows * inputs.iter().map(|(x, _)| x.len() / count).sum::<usize>());
    let mut unwritten: Vec<&mut [T]> = outputs.iter_mut().map(|output| &mut **output).collect();
    let pieces = (0..count).step_by(per_piece).map(|first| {
        let matrices = first..count.min(first + per_piece);
        let parts = unwritten.iter_mut().zip(&sizes);
        let parts: Vec<_> = parts.filter_map(|(rest, size)| rest.split_off_mut(..size * matrices.len())).collect();
        (matrices, parts)
    });
    let failure = OnceLock::new();
    parallel(pieces, |(matrices, mut parts)| {
        for (at, index) in matrices.enumerate() {
            let loaded = inputs.iter().map(|&(x, columns)| load(&x[index * rows * columns..], rows, columns));
            match routine(loaded.collect()) {
                Ok(results) => {
                    for ((result, part), size) in results.iter().zip(&mut parts).zip(&sizes) {
                        store(result, &mut part[at * size..][..*size]);
                    }
                }
                Err(error) => return drop(failure.set(error)),
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

fn load<T: Real>(data: &[T], rows: usize, columns: usize) -> Matrix {
    matrix(rows, columns, |i, j| data[i * columns + j].to_f64())
}

fn store<T: Real>(matrix: &Matrix, data: &mut [T]) {
    for (row, line) in matrix.row_iter().zip(data.chunks_exact_mut(matrix.ncols().max(1))) {
        line.iter_mut().zip(row.iter()).for_each(|(slot, &value)| *slot = T::of(value));
    }
}

/// A result that is one number.
pub(super) fn scalar(value: f64) -> Matrix {
    full(1, 1, value)
}

fn scale(matrix: &mut Matrix, factor: f64) {
    (0..matrix.ncols()).for_each(|j| scale_column(matrix, j, factor));
}

fn scale_column(matrix: &mut Matrix, column: usize, factor: f64) {
    matrix.col_as_slice_mut(column).iter_mut().for_each(|value| *value *= factor);
}

/// The leading axes, the rows and the columns of a stack of matrices.
pub(super) fn stack(x: &Abstract) -> Result<(&[usize], usize, usize)> {
    let split = x.shape().split_last_chunk().map(|(leading, &[rows, columns])| (leading, rows, columns));
    split.ok_or_else(|| error!(Value, "needs a tensor of rank 2 or more, not {x}"))
}

/// The leading axes and the side of a stack of square matrices.
pub(super) fn square_stack(x: &Abstract) -> Result<(&[usize], usize)> {
    let (leading, rows, columns) = stack(x)?;
    ensure!(rows == columns, Value, "needs square matrices, not {x}");
    Ok((leading, rows))
}
