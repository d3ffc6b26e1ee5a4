//! Loops over every pair of a row of one matrix and a row of another.

use bprop::kernel::parallel;

use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;

/// The coordinate differences that repay a task for another thread.
pub(super) const PIECE: usize = 1 << 17;
/// Rows that are worked on side by side.
pub(super) const LANES: usize = 32;
/// The most terms that are added one by one.
pub(super) const RUN: usize = 256;

/// One coordinate of several rows.
pub(super) type Lanes<T> = [T; LANES];

/// Copies rows of `k` coordinates into panels of `k` entries, which keep each coordinate together.
pub(super) fn pack<T: Real>(panels: &mut [Lanes<T>], rows: &[T], k: usize) {
    for (row, point) in rows.chunks(k).enumerate() {
        panels[row / LANES * k..].iter_mut().zip(point).for_each(|(lanes, &value)| lanes[row % LANES] = value);
    }
}

/// The rows of each matrix of `x1`, those of each of `x2`, and their coordinates.
pub(super) fn extents<T: Real>(x1: &In<T>, x2: &In<T>) -> (usize, usize, usize) {
    let rows = x1.shape().len() - 2;
    (x1.shape()[rows], x2.shape()[rows], x2.shape()[rows + 1])
}

/// Takes the number of a row in all of `x1`, the panels of the matching matrix of each of the others, and a row of the
/// result.
type RowKernel<'a, T> = &'a (dyn Fn(usize, &[Lanes<T>], &mut [T]) + Sync);

/// Fills `y [..., m, n]` a row at a time. `others` are stacks of `n` rows of `k` coordinates. Nothing is empty.
pub(super) fn for_each_row<T: Real>(
    (m, n, k): (usize, usize, usize),
    others: &[&[T]],
    y: &mut [T],
    kernel: RowKernel<T>,
) {
    let (band, matrices, packed) = (PIECE.div_ceil(n * k), PIECE.div_ceil(m * n * k), n.div_ceil(LANES) * k);
    parallel(y.chunks_mut(matrices * m * n).enumerate(), |(piece, y)| {
        let mut panels = filled([T::ZERO; LANES], others.len() * packed).or_fail();
        for (matrix, y) in (piece * matrices..).zip(y.chunks_mut(m * n)) {
            for (panels, other) in panels.chunks_mut(packed).zip(others) {
                pack(panels, &other[matrix * n * k..][..n * k], k);
            }
            parallel(y.chunks_mut(band * n).enumerate(), |(index, y)| {
                (matrix * m + index * band..).zip(y.chunks_mut(n)).for_each(|(row, y)| kernel(row, &panels, y));
            });
        }
    });
}
