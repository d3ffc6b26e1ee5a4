//! Attention, a tile of queries at a time, so that a thread holds only the scores of that tile.
//!
//! A tile has whole rows of scores. So the backward pass works their weights out again, and nothing need be saved.

use std::borrow::Cow;

use bprop_core::Real;
use bprop_core::kernel::{parallel, vectorize};
use ndarray::ArrayView2;

use super::product::{Mode, product};
use super::scratch::with_scratch;
use super::views::{matrix, matrix_mut};

/// The most queries in a tile.
const TILE: usize = 96;
/// Independent partial results along a row.
const LANES: usize = 32;

/// The elements of a mask, in row-major order.
pub(crate) enum Mask<'a, T: Real> {
    None,
    Sees(Cow<'a, [bool]>),
    Bias(Cow<'a, [T]>),
}

/// One call, in which no extent but `width` is 0.
pub(crate) struct Attention<'a, T: Real> {
    pub(crate) query: &'a [T],
    pub(crate) key: &'a [T],
    pub(crate) value: &'a [T],
    pub(crate) mask: Mask<'a, T>,
    /// The mask's steps along the batch, the heads, the queries and the keys; 0 where it is broadcast.
    pub(crate) mask_steps: [usize; 4],
    /// The heads of an example, and those that share their keys.
    pub(crate) heads: usize,
    pub(crate) group: usize,
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    /// Of a query or a key, and of a value.
    pub(crate) width: usize,
    pub(crate) value_width: usize,
    pub(crate) scale: T,
    pub(crate) causal: bool,
}

/// Some queries of one head, counted through the batch, and the keys that the last of them may see.
#[derive(Clone, Copy)]
struct Tile {
    head: usize,
    first: usize,
    rows: usize,
    seen: usize,
}

fn rows_of<T>(all: &[T], first: usize, rows: usize, width: usize) -> ArrayView2<'_, T> {
    matrix(&all[first * width..], (rows, width), width)
}

fn multiply<T: Real>(c: &mut [T], a: ArrayView2<T>, b: ArrayView2<T>, mode: Mode<T>) {
    product(matrix_mut(c, (a.nrows(), b.ncols()), b.ncols()), a, b, mode);
}

impl<T: Real> Attention<'_, T> {
    fn tiles(&self, head: usize) -> impl Iterator<Item = Tile> {
        let most = self.queries.div_ceil(self.queries.div_ceil(TILE));
        (0..self.queries).step_by(most).map(move |first| {
            let rows = most.min(self.queries - first);
            Tile { head, first, rows, seen: if self.causal { self.keys.min(first + rows) } else { self.keys } }
        })
    }

    fn of_queries<'a>(&self, all: &'a [T], tile: Tile, width: usize) -> ArrayView2<'a, T> {
        rows_of(all, tile.head * self.queries + tile.first, tile.rows, width)
    }

    fn of_keys<'a>(&self, all: &'a [T], tile: Tile, width: usize) -> ArrayView2<'a, T> {
        rows_of(all, tile.head / self.group * self.keys, tile.seen, width)
    }

    fn mask_start(&self, head: usize, query: usize) -> usize {
        let [example_step, head_step, query_step, _] = self.mask_steps;
        head / self.heads * example_step + head % self.heads * head_step + query * query_step
    }

    /// Writes the weights of a tile before they are divided by their sums, and returns the reciprocals of those.
    #[inline(never)]
    fn weigh(&self, tile: Tile, weights: &mut [T]) -> [T; TILE] {
        let keys = self.of_keys(self.key, tile, self.width);
        multiply(weights, self.of_queries(self.query, tile, self.width), keys.t(), Mode::Overwrite);
        let mut shares = [T::ZERO; TILE];
        for ((query, row), share) in (tile.first..).zip(weights.chunks_exact_mut(tile.seen)).zip(&mut shares) {
            let visible = if self.causal { tile.seen.min(query + 1) } else { tile.seen };
            *share = self.exponentials(row, visible, self.mask_start(tile.head, query));
        }
        shares
    }

    /// Turns a row of products into `exp(score - peak)`, and returns the reciprocal of their sum, or 0 if no key is
    /// seen.
    fn exponentials(&self, row: &mut [T], visible: usize, mask_start: usize) -> T {
        let (scale, hidden, is_broadcast) = (self.scale, T::NEG_INFINITY, self.mask_steps[3] == 0);
        let (mut biases, mut sees, mut bias): (&[T], &[bool], T) = (&[], &[], T::ZERO);
        match &self.mask {
            Mask::None => {}
            Mask::Sees(all) if is_broadcast => bias = if all[mask_start] { T::ZERO } else { hidden },
            Mask::Bias(all) if is_broadcast => bias = all[mask_start],
            Mask::Sees(all) => sees = &all[mask_start..],
            Mask::Bias(all) => biases = &all[mask_start..],
        }
        vectorize(
            #[inline(always)]
            || {
                row.iter_mut().for_each(|score| *score = score.mul_add(scale, bias));
                for (score, &bias) in row.iter_mut().zip(biases) {
                    *score = if bias == hidden { hidden } else { *score + bias };
                }
                for (score, &sees) in row.iter_mut().zip(sees) {
                    *score = if sees { *score } else { hidden };
                }
                row[if bias == hidden { 0 } else { visible }..].fill(hidden);
                let peak = fold(row, hidden, |peak, score| if score > peak { score } else { peak });
                let peak = if peak == hidden { T::ZERO } else { peak };
                for score in &mut *row {
                    // None is positive. Saying so spares `exp` its test for overflow.
                    *score = (-(*score - peak).abs()).exp();
                }
                let sum = fold(row, T::ZERO, |sum, weight| sum + weight);
                if sum == T::ZERO { sum } else { sum.recip() }
            },
        )
    }

    #[inline(never)]
    pub(crate) fn forward(&self, mut y: &mut [T]) {
        let tiles = (0..y.len() / (self.queries * self.value_width)).flat_map(|head| self.tiles(head));
        let tasks: Vec<_> =
            tiles.filter_map(|tile| Some((tile, y.split_off_mut(..tile.rows * self.value_width)?))).collect();
        parallel(tasks, |(tile, y)| {
            with_scratch(tile.rows * tile.seen, |weights| {
                let (shares, values) = (self.weigh(tile, weights), self.of_keys(self.value, tile, self.value_width));
                multiply(y, rows_of(weights, 0, tile.rows, tile.seen), values, Mode::Overwrite);
                for (y, share) in y.chunks_exact_mut(self.value_width).zip(shares) {
                    y.iter_mut().for_each(|y| *y = if share == T::ZERO { share } else { *y * share });
                }
            });
        });
    }

    /// Writes `dquery`, and adds to the other gradients. `dmask` is empty unless it is wanted.
    #[inline(never)]
    pub(crate) fn backward(&self, dy: &[T], [mut dquery, mut dkey, mut dvalue, dmask]: [&mut [T]; 4]) {
        let groups = (0..self.value.len() / (self.keys * self.value_width)).filter_map(|group| {
            let dquery = dquery.split_off_mut(..self.group * self.queries * self.width)?;
            let dkey = dkey.split_off_mut(..self.keys * self.width)?;
            Some((group, [dquery, dkey, dvalue.split_off_mut(..self.keys * self.value_width)?]))
        });
        if dmask.is_empty() {
            return parallel(groups, |(group, gradients)| self.through_group(group, dy, gradients, &mut []));
        }
        // Heads may share entries of the mask, so only the products are shared among threads.
        groups.for_each(|(group, gradients)| self.through_group(group, dy, gradients, dmask));
    }

    fn through_group(&self, group: usize, dy: &[T], [dquery, dkey, dvalue]: [&mut [T]; 3], dmask: &mut [T]) {
        for tile in (group * self.group..(group + 1) * self.group).flat_map(|head| self.tiles(head)) {
            with_scratch(2 * tile.rows * tile.seen, |both| {
                let (weights, dscores) = both.split_at_mut(tile.rows * tile.seen);
                let (shares, dy) = (self.weigh(tile, weights), self.of_queries(dy, tile, self.value_width));
                multiply(dscores, dy, self.of_keys(self.value, tile, self.value_width).t(), Mode::Overwrite);
                let rows = weights.chunks_exact_mut(tile.seen).zip(dscores.chunks_exact_mut(tile.seen));
                for ((query, (weights, dscores)), share) in (tile.first..).zip(rows).zip(shares) {
                    through_softmax(weights, dscores, share, if dmask.is_empty() { self.scale } else { T::ONE });
                    for (key, dscore) in
                        dscores.iter_mut().enumerate().take(if dmask.is_empty() { 0 } else { tile.seen })
                    {
                        dmask[self.mask_start(tile.head, query) + key * self.mask_steps[3]] += *dscore;
                        *dscore *= self.scale;
                    }
                }
                let [weights, dscores] = [weights, dscores].map(|all| rows_of(all, 0, tile.rows, tile.seen));
                let dquery = &mut dquery[(tile.head % self.group * self.queries + tile.first) * self.width..];
                multiply(dquery, dscores, self.of_keys(self.key, tile, self.width), Mode::Overwrite);
                multiply(dkey, dscores.t(), self.of_queries(self.query, tile, self.width), Mode::Accumulate);
                multiply(dvalue, weights.t(), dy, Mode::Accumulate);
            });
        }
    }
}

/// Multiplies a row of `weights` by `share`, and turns their `gradients` into `scale` times those of the scores.
#[inline(never)]
fn through_softmax<T: Real>(weights: &mut [T], gradients: &mut [T], share: T, scale: T) {
    vectorize(
        #[inline(always)]
        || {
            for (gradient, weight) in gradients.iter_mut().zip(&mut *weights) {
                *weight *= share;
                *gradient = if *weight == T::ZERO { T::ZERO } else { *gradient * *weight * scale };
            }
            let total = fold(gradients, T::ZERO, |sum, gradient| sum + gradient);
            for (gradient, &weight) in gradients.iter_mut().zip(&*weights) {
                *gradient = weight.mul_add(-total, *gradient);
            }
        },
    );
}

/// Combines the elements in separate lanes, which become vectors.
#[inline(always)]
fn fold<T: Real>(row: &[T], start: T, join: impl Fn(T, T) -> T) -> T {
    let ((chunks, rest), mut lanes) = (row.as_chunks::<LANES>(), [start; LANES]);
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], chunk[lane]);
        }
    }
    for half in [LANES / 2, LANES / 4, LANES / 8] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[..LANES / 8].iter().chain(rest).fold(start, |all, &x| join(all, x))
}
