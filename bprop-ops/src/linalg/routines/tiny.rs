//! Stacks of systems so small that allocating their matrices would take longer than solving them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bprop::kernel::parallel;

use super::range::is_moderate;
use crate::prelude::*;

const SIDE: usize = 8;
/// The most columns of a matrix and its right-hand sides together.
const WIDTH: usize = 12;
/// Systems that repay a task for another thread.
const PIECE: usize = 128;

/// Solves `matrix · y = rhs` as [`Lu`](super::lu::Lu) would, and says whether all the systems were tiny and ordinary.
pub(in crate::linalg) fn solve_all<T: Real>(matrix: &In<T>, rhs: &In<T>, y: &mut [T]) -> bool {
    let &[.., side, columns] = &rhs.shape()[..] else { return false };
    if side > SIDE || side + columns > WIDTH || y.is_empty() {
        return false;
    }
    let (square, size, is_solved) = (side * side, side * columns, AtomicBool::new(true));
    let pieces = matrix.chunks(PIECE * square).zip(rhs.chunks(PIECE * size)).zip(y.chunks_mut(PIECE * size));
    parallel(pieces, |((matrix, rhs), y)| {
        let mut systems = matrix.chunks(square).zip(rhs.chunks(size)).zip(y.chunks_mut(size));
        is_solved.fetch_and(systems.all(|((matrix, rhs), y)| solve(matrix, rhs, y, side, columns)), Relaxed);
    });
    is_solved.into_inner()
}

fn solve<T: Real>(matrix: &[T], rhs: &[T], y: &mut [T], side: usize, columns: usize) -> bool {
    if !matrix.iter().map(|entry| entry.to_f64()).fold(true, |all, entry| all & (is_moderate(entry) | (entry == 0.0))) {
        return false;
    }
    let rows = &mut [[0.0; WIDTH]; SIDE][..side];
    for (i, row) in rows.iter_mut().enumerate() {
        let (left, right) = row.split_at_mut(side);
        left.iter_mut().zip(&matrix[i * side..]).for_each(|(slot, entry)| *slot = entry.to_f64());
        right.iter_mut().zip(&rhs[i * columns..][..columns]).for_each(|(slot, entry)| *slot = entry.to_f64());
    }
    for k in 0..side {
        rows.swap(k, (k + 1..side).fold(k, |best, i| if rows[i][k].abs() > rows[best][k].abs() { i } else { best }));
        let pivots = rows[k];
        if !pivots[k].is_normal() {
            return false;
        }
        // Whole rows make whole vectors, and what this leaves left of the diagonal is never read.
        for row in &mut rows[k + 1..] {
            let ratio = row[k] / pivots[k];
            row.iter_mut().zip(pivots).for_each(|(entry, above)| *entry -= ratio * above);
        }
    }
    for column in 0..columns {
        for k in (0..side).rev() {
            let solved = rows[k][side + column] / rows[k][k];
            y[k * columns + column] = T::of(solved);
            rows[..k].iter_mut().for_each(|row| row[side + column] -= row[k] * solved);
        }
    }
    true
}
