//! Products of 16-bit floats, a block at a time: each is widened where the kernel would pack it, and summed in `f32`.

use std::ops::Range;

use bprop_core::kernel::Half;
use ndarray::ArrayView2;

use super::stacks::{COLUMNS, DEPTH, Products, part, pitch};
use super::{Mode, serial_product};
use crate::compute::scratch::with_scratch;
use crate::compute::views::{Disjoint, fetch_ahead, matrix, matrix_mut};

/// The rows that are fetched before their turn.
const AHEAD: usize = 4;

/// Widens the elements from one position on, and starts to load those from another.
type Read<'a> = &'a (dyn Fn([usize; 2], &mut [f32]) + Sync);
/// Rounds a row of the result into its place.
type Write<'a> = &'a (dyn Fn(usize, &[f32]) + Sync);

impl Products {
    /// Writes them to `c`, plus a `row`, or one value, if there is one.
    pub(crate) fn run<T: Half>(&self, c: &mut [T], factors: [&[T]; 2], row: Option<&[T]>) {
        fn reader<T: Half>(all: &[T]) -> impl Fn([usize; 2], &mut [f32]) {
            |[start, later], to| {
                fetch_ahead(all.get(later..later + to.len()).unwrap_or_default());
                T::widen(&all[start..][..to.len()], to);
            }
        }
        let (c, [a, b], row) = (Disjoint::new(c), factors.map(reader), row.unwrap_or_default());
        let write = |start: usize, sums: &[f32]| {
            // SAFETY: each element of the result is in one row of one task.
            T::round(sums, unsafe { c.slice(start, sums.len()) });
        };
        with_scratch(row.len(), |wide| {
            T::widen(row, wide);
            self.in_blocks(COLUMNS, &|at, place| self.block(&write, [&a, &b], wide, at, place));
        });
    }

    #[inline(never)]
    fn block(&self, write: Write, [a, b]: [Read; 2], row: &[f32], at: usize, [rows, columns]: [Range<usize>; 2]) {
        let ([m, k, n], [of_a, of_b]) = (self.sides, self.pairs[at]);
        let (shape, depth, runs) = ((rows.len(), columns.len()), k.min(DEPTH), k.div_ceil(DEPTH));
        let room = |rows: usize, columns: usize| pitch(rows) * pitch(columns);
        let lengths = [shape.0 * pitch(shape.1), room(shape.0, depth), room(depth, shape.1)];
        with_scratch(lengths.iter().sum(), |scratch: &mut [f32]| {
            let (sums, rest) = scratch.split_at_mut(lengths[0]);
            let (left, right) = rest.split_at_mut(lengths[1]);
            let row = if row.len() > 1 { &row[columns.clone()] } else { row };
            if runs == 0 {
                let line = ndarray::aview1(if row.is_empty() { &[0.0] } else { row });
                matrix_mut(sums, shape, pitch(shape.1)).assign(&line);
            }
            for run in 0..runs {
                let terms = part(k, runs, run);
                let a = widened(a, of_a * m * k, [m, k], self.transposed[0], [rows.clone(), terms.clone()], left);
                let b = widened(b, of_b * k * n, [k, n], self.transposed[1], [terms, columns.clone()], right);
                let mode = if run == 0 && !row.is_empty() { Mode::AddToRow(row) } else { Mode::for_term(run) };
                serial_product(matrix_mut(sums, shape, pitch(shape.1)), a, b, mode);
            }
            for (row, sums) in rows.zip(sums.chunks(pitch(shape.1))) {
                write((at * m + row) * n + columns.start, &sums[..shape.1]);
            }
        });
    }
}

/// A block of the matrix with these `sides` that starts at `start`.
fn widened<'a>(
    read: Read,
    start: usize,
    sides: [usize; 2],
    is_transposed: bool,
    [rows, columns]: [Range<usize>; 2],
    buffer: &'a mut [f32],
) -> ArrayView2<'a, f32> {
    let (lines, along, length) = if is_transposed { (columns, rows, sides[0]) } else { (rows, columns, sides[1]) };
    let shape = (lines.len(), along.len());
    for (line, to) in lines.zip(buffer.chunks_mut(pitch(shape.1))) {
        read([line, line + AHEAD].map(|line| start + line * length + along.start), &mut to[..shape.1]);
    }
    let stored = matrix(buffer, shape, pitch(shape.1));
    if is_transposed { stored.reversed_axes() } else { stored }
}
