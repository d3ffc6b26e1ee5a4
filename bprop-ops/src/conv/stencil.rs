//! Linear maps of volumes that act on each axis separately: average pooling, resizing, and their adjoints.

use std::borrow::Cow;
use std::ops::Range;

use bprop::kernel::vectorize;

use super::spans::{Run, Spans, for_planes};
use crate::compute::pairwise::sum_slices;
use crate::compute::scratch::{OrFail, filled, reserve, reserved};
use crate::prelude::*;

/// The most cells that are added one by one.
const LONGEST_SUM: usize = 256;

/// Whether a linear map is applied, or its adjoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Adjoint,
}

/// A banded matrix: each output along an axis is a weighted sum of its span of cells.
pub(super) struct Stencil<T> {
    spans: Spans,
    /// Where the weights of each output start. Neighbours share equal weights.
    offsets: Vec<usize>,
    weights: Vec<T>,
    run: Run,
    /// The length of the longest span.
    longest: usize,
}

impl<T: Real> Stencil<T> {
    /// `spans` and `weight(output, length of its span, cell)` describe the forward map.
    pub(super) fn new(direction: Direction, forward: Spans, weight: &dyn Fn(usize, usize, usize) -> f64) -> Self {
        let adjoint = (direction == Direction::Adjoint).then(|| forward.transposed());
        let cells = &adjoint.as_ref().unwrap_or(&forward).cells;
        let weight = |output: usize, cell| T::of(weight(output, forward.cells[output].len(), cell));
        let (mut offsets, mut weights, mut last) = (reserved(cells.len()).or_fail(), Vec::new(), 0);
        for (to, cells) in cells.iter().enumerate() {
            let end = weights.len();
            reserve(&mut weights, cells.len()).or_fail();
            weights
                .extend(cells.clone().map(|from| if adjoint.is_none() { weight(to, from) } else { weight(from, to) }));
            if weights[last..end] == weights[end..] {
                weights.truncate(end);
            } else {
                last = end;
            }
            offsets.push(last);
        }
        let (longest, spans) = (cells.iter().map(Range::len).max().unwrap_or(0), adjoint.unwrap_or(forward));
        let run = spans.run(|a, b| offsets[a] == offsets[b]);
        Self { spans, offsets, weights, run, longest }
    }

    /// The identity on an axis of one cell.
    pub(super) fn flat() -> Self {
        Self::new(Direction::Forward, Spans::flat(), &|_, _, _| 1.0)
    }

    fn count(&self) -> usize {
        self.offsets.len()
    }

    /// The first cell that these taps of an output read, and their weights.
    #[inline(always)]
    fn band(&self, output: usize, taps: &Range<usize>) -> (usize, &[T]) {
        let (cells, offset) = (&self.spans.cells[output], self.offsets[output]);
        let (start, end) = (taps.start.min(cells.len()), taps.end.min(cells.len()));
        (cells.start + start, &self.weights[offset + start..offset + end])
    }

    /// Maps each line of `x`.
    #[inline(always)]
    fn along_lines(&self, y: &mut [T], x: &[T], taps: &Range<usize>) {
        for (y, x) in y.chunks_exact_mut(self.count()).zip(x.chunks_exact(self.spans.size)) {
            for output in self.run.others(y.len()) {
                let (first, weights) = self.band(output, taps);
                y[output] = weights.iter().zip(&x[first..]).fold(T::ZERO, |sum, (&weight, &x)| sum + weight * x);
            }
            if !self.run.outputs.is_empty() {
                let ((first, weights), y) = (self.band(self.run.outputs.start, taps), &mut y[self.run.outputs.clone()]);
                y.fill(T::ZERO);
                for (tap, &weight) in (first..).zip(weights) {
                    match self.run.step {
                        1 => add_scaled(y, weight, &x[tap..]),
                        _ => add_every_other(y, weight, &x[tap..]),
                    }
                }
            }
        }
    }

    /// Maps blocks of `x` whose cells are whole lines of `width` elements.
    #[inline(always)]
    fn across_lines(&self, y: &mut [T], x: &[T], width: usize, taps: &Range<usize>) {
        y.fill(T::ZERO);
        for (y, x) in y.chunks_exact_mut(self.count() * width).zip(x.chunks_exact(self.spans.size * width)) {
            for (output, y) in y.chunks_exact_mut(width).enumerate() {
                let (first, weights) = self.band(output, taps);
                for (line, &weight) in (first..).zip(weights) {
                    add_scaled(y, weight, &x[line * width..]);
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled<T: Real>(y: &mut [T], weight: T, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y += weight * x;
    }
}

#[inline(always)]
fn add_every_other<T: Real>(y: &mut [T], weight: T, x: &[T]) {
    let last = y.len() - 1;
    for (y, pair) in y[..last].iter_mut().zip(x.as_chunks::<2>().0) {
        *y += weight * pair[0];
    }
    y[last] += weight * x[2 * last];
}

/// Maps the depth, height and width of each volume in `x`. The stencils are not built unless both sides have elements.
pub(super) fn apply<T: Real>(y: &mut [T], x: &[T], stencils: impl FnOnce() -> [Stencil<T>; 3]) {
    if x.is_empty() || y.is_empty() { y.fill(T::ZERO) } else { map_volumes(y, x, &stencils()) }
}

fn map_volumes<T: Real>(y: &mut [T], x: &[T], stencils: &[Stencil<T>; 3]) {
    let from = stencils.each_ref().map(|stencil| stencil.spans.size);
    let to = stencils.each_ref().map(Stencil::count);
    let [source, target] = [from, to].map(|extents| extents.iter().product::<usize>());
    let is_flat = from[0] == 1 && to[0] == 1 && stencils[0].weights == [T::ONE];
    let (axes, shrinks) = (usize::from(is_flat)..3, |axis: &usize| to[*axis] < from[*axis]);
    // The axes that shrink go first, so no step is larger than both ends. The width is the slowest to map, so it goes
    // between those and the others, where there are fewest lines.
    let order: Vec<usize> = axes.clone().filter(shrinks).chain(axes.rev().filter(|axis| !shrinks(axis))).collect();
    for_planes(y, target, source, &|first, y| {
        let (mut length, mut extents) = (y.len() / target * source, from);
        let mut values = Cow::from(&x[first * source..][..length]);
        for &axis in &order {
            (length, extents[axis]) = (length / from[axis] * to[axis], to[axis]);
            let width = extents[axis + 1..].iter().product();
            if order.last() == Some(&axis) {
                return map_axis(&stencils[axis], y, &values, width);
            }
            let mut next = filled(T::ZERO, length).or_fail();
            map_axis(&stencils[axis], &mut next, &values, width);
            values = next.into();
        }
    });
}

fn map_axis<T: Real>(stencil: &Stencil<T>, y: &mut [T], x: &[T], width: usize) {
    sum_slices(y, 0..stencil.longest, LONGEST_SUM, |y, taps| {
        vectorize(
            #[inline(always)]
            || if width == 1 { stencil.along_lines(y, x, &taps) } else { stencil.across_lines(y, x, width, &taps) },
        );
    });
}
