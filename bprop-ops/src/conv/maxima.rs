//! Finds the first maximum of each window. A NaN is larger than any number.

use bprop::kernel::{parallel, vectorize};

use super::quads;
use super::spans::{Run, Spans, for_planes, planes_a_piece};
use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;

/// Whether `value` replaces the `best` so far.
#[inline(always)]
pub(super) fn beats<T: Real>(value: T, best: T) -> bool {
    (value > best) | (value.is_nan() & !best.is_nan())
}

/// The windows of a volume, none of them empty.
pub(super) struct Windows {
    /// Along the depth, the height and the width.
    axes: [Spans; 3],
    run: Run,
    /// The cells of a volume, and its windows.
    cells: usize,
    count: usize,
}

impl Windows {
    pub(super) fn new(axes: [Spans; 3]) -> Self {
        let (cells, count) =
            (axes.iter().map(|axis| axis.size).product(), axes.iter().map(|axis| axis.cells.len()).product());
        Self { run: axes[2].run(|_, _| true), axes, cells, count }
    }

    /// The height and width of a plane, if the windows are its squares of 2 by 2 cells.
    fn quads(&self) -> Option<[usize; 2]> {
        let [depth, height, width] = &self.axes;
        let is_halved =
            |axis: &Spans| axis.cells.iter().cloned().eq((0..axis.size / 2).map(|pair| 2 * pair..2 * pair + 2));
        let is_flat = depth.size == 1 && depth.cells.len() == 1;
        (is_flat && is_halved(height) && is_halved(width)).then_some([height.size, width.size])
    }

    pub(super) fn maxima<T: Real>(&self, y: &mut [T], x: &[T]) {
        let quads = self.quads();
        for_planes(y, self.count, self.cells, &|first, y| match quads {
            Some(plane) => quads::maxima(plane, y, &x[first * self.cells..]),
            None => {
                let mut winners = self.one_for_each(0);
                for (y, x) in y.chunks_exact_mut(self.count).zip(self.volumes(x, first)) {
                    self.search(y, &mut winners, x);
                }
            }
        });
    }

    /// Also gives the position of each maximum in its volume.
    pub(super) fn maxima_and_winners<T: Real>(&self, y: &mut [T], winners: &mut [i64], x: &[T]) {
        let volumes = planes_a_piece(self.cells + self.count);
        let pieces = y.chunks_mut(volumes * self.count).zip(winners.chunks_mut(volumes * self.count));
        parallel(pieces.enumerate(), |(piece, (y, winners))| {
            let outputs = y.chunks_exact_mut(self.count).zip(winners.chunks_exact_mut(self.count));
            outputs.zip(self.volumes(x, piece * volumes)).for_each(|((y, winners), x)| self.search(y, winners, x));
        });
    }

    /// Adds each entry of `dy` to the cell that wins its window, in zeros.
    pub(super) fn scatter<T: Real>(&self, dx: &mut [T], x: &[T], dy: &[T]) {
        let quads = self.quads();
        for_planes(dx, self.cells, self.cells, &|first, dx| {
            let dy = &dy[first * self.count..];
            if let Some(plane) = quads {
                return quads::scatter(plane, dx, &x[first * self.cells..], dy);
            }
            let (mut best, mut winners) = (self.one_for_each(T::ZERO), self.one_for_each(0));
            let gradients = dx.chunks_exact_mut(self.cells).zip(dy.chunks_exact(self.count));
            for ((dx, dy), x) in gradients.zip(self.volumes(x, first)) {
                self.search(&mut best, &mut winners, x);
                dx.fill(T::ZERO);
                winners.iter().zip(dy).for_each(|(&cell, &dy)| dx[cell as usize] += dy);
            }
        });
    }

    /// Reads `values` at the cell that wins each window: the adjoint of `scatter`.
    pub(super) fn gather<T: Real>(&self, y: &mut [T], x: &[T], values: &[T]) {
        for_planes(y, self.count, self.cells, &|first, y| {
            let (mut winners, sources) =
                (self.one_for_each(0), self.volumes(x, first).zip(self.volumes(values, first)));
            for (y, (x, values)) in y.chunks_exact_mut(self.count).zip(sources) {
                self.search(y, &mut winners, x);
                y.iter_mut().zip(&winners).for_each(|(y, &cell)| *y = values[cell as usize]);
            }
        });
    }

    fn one_for_each<T: Clone>(&self, value: T) -> Vec<T> {
        filled(value, self.count).or_fail()
    }

    fn volumes<'a, T>(&self, x: &'a [T], first: usize) -> impl Iterator<Item = &'a [T]> + use<'a, T> {
        x[first * self.cells..].chunks_exact(self.cells)
    }

    /// Searches one volume, a line of windows at a time.
    fn search<T: Real>(&self, best: &mut [T], winners: &mut [i64], x: &[T]) {
        let [depth, height, width] = &self.axes;
        let mut lines = best.chunks_exact_mut(width.cells.len()).zip(winners.chunks_exact_mut(width.cells.len()));
        let start_of = |layer: usize, row: usize| (layer * height.size + row) * width.size;
        vectorize(
            #[inline(always)]
            || {
                for layers in &depth.cells {
                    for (rows, (best, winners)) in height.cells.iter().zip(&mut lines) {
                        let corner = start_of(layers.start, rows.start);
                        for ((best, winner), columns) in best.iter_mut().zip(winners.iter_mut()).zip(&width.cells) {
                            (*best, *winner) = (T::NEG_INFINITY, (corner + columns.start) as i64);
                        }
                        for layer in layers.clone() {
                            for row in rows.clone() {
                                self.search_row(best, winners, x, start_of(layer, row));
                            }
                        }
                    }
                }
            },
        );
    }

    /// Lets the row of `x` at `start` compete in a line of windows.
    #[inline(always)]
    fn search_row<T: Real>(&self, best: &mut [T], winners: &mut [i64], x: &[T], start: usize) {
        let (columns, run) = (&self.axes[2].cells, self.run.outputs.clone());
        for window in self.run.others(columns.len()) {
            let (first, mut leader) = (start + columns[window].start, (best[window], winners[window]));
            for (cell, &value) in (first..).zip(&x[first..][..columns[window].len()]) {
                compete(&mut leader.0, &mut leader.1, value, cell);
            }
            (best[window], winners[window]) = leader;
        }
        if run.is_empty() {
            return;
        }
        let (best, winners) = (&mut best[run.clone()], &mut winners[run.clone()]);
        for column in columns[run.start].clone() {
            match self.run.step {
                1 => compete_along::<T, 1>(best, winners, x, start + column),
                _ => compete_along::<T, 2>(best, winners, x, start + column),
            }
        }
    }
}

#[inline(always)]
fn compete<T: Real>(best: &mut T, winner: &mut i64, value: T, cell: usize) {
    let wins = beats(value, *best);
    *winner = std::hint::select_unpredictable(wins, cell as i64, *winner);
    *best = std::hint::select_unpredictable(wins, value, *best);
}

/// Window `i` meets the cell `first + i * STEP`.
#[inline(always)]
fn compete_along<T: Real, const STEP: usize>(best: &mut [T], winners: &mut [i64], x: &[T], first: usize) {
    // The last whole group of `STEP` cells may lie past the end of `x`.
    let groups = x[first..].as_chunks::<STEP>().0;
    for (window, ((best, winner), group)) in best.iter_mut().zip(winners.iter_mut()).zip(groups).enumerate() {
        compete(best, winner, group[0], first + window * STEP);
    }
    if groups.len() < best.len() {
        let cell = first + groups.len() * STEP;
        compete(&mut best[groups.len()], &mut winners[groups.len()], x[cell], cell);
    }
}
