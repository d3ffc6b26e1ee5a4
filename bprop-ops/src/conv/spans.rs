//! The cells that each output of a pooling or a resizing reads, and the loop over planes that those share.

use std::ops::Range;

use bprop::kernel::parallel;

use crate::compute::scratch::{OrFail, collected};

/// Elements, read and written, in one piece of threaded work.
const PIECE: usize = 1 << 15;
/// A shorter run does not fill a vector.
const SHORTEST_RUN: usize = 8;

/// For each output along an axis, the cells that it reads. Neither end of the spans ever moves backwards.
pub(super) struct Spans {
    pub(super) size: usize,
    pub(super) cells: Vec<Range<usize>>,
}

/// Neighbouring outputs whose spans are equally long and start `step` apart, which suits vector code.
#[derive(Clone, Default)]
pub(super) struct Run {
    pub(super) outputs: Range<usize>,
    pub(super) step: usize,
}

impl Spans {
    pub(super) fn new(size: usize, count: usize, cells: impl Fn(usize) -> Range<usize>) -> Self {
        Self { size, cells: collected((0..count).map(cells)).or_fail() }
    }

    /// An axis of one cell.
    pub(super) fn flat() -> Self {
        Self::new(1, 1, |_| 0..1)
    }

    /// For each cell, the outputs that read it.
    pub(super) fn transposed(&self) -> Self {
        let spans = &self.cells;
        Self::new(spans.len(), self.size, |cell| {
            spans.partition_point(|span| span.end <= cell)..spans.partition_point(|span| span.start <= cell)
        })
    }

    /// The run around the middle output, of outputs that are also `alike` it. It is empty unless its step is 1 or 2.
    pub(super) fn run(&self, alike: impl Fn(usize, usize) -> bool) -> Run {
        let (spans, middle) = (&self.cells, self.cells.len() / 2);
        if spans.len() < SHORTEST_RUN {
            return Run::default();
        }
        let step = spans[middle].start - spans[middle - 1].start;
        let fits = |&output: &usize| {
            let is_in_step = spans[output].start + middle * step == spans[middle].start + output * step;
            is_in_step && spans[output].len() == spans[middle].len() && alike(output, middle)
        };
        let outputs = middle - (0..middle).rev().take_while(fits).count()
            ..middle + (middle..spans.len()).take_while(fits).count();
        let pays = matches!(step, 1 | 2) && outputs.len() >= SHORTEST_RUN && !spans[middle].is_empty();
        if pays { Run { outputs, step } } else { Run::default() }
    }
}

impl Run {
    /// The outputs, of `count` in all, that are not in the run.
    #[inline(always)]
    pub(super) fn others(&self, count: usize) -> impl Iterator<Item = usize> {
        (0..self.outputs.start).chain(self.outputs.end..count)
    }
}

/// How many planes make a piece of threaded work, if each takes `work` elements.
pub(super) fn planes_a_piece(work: usize) -> usize {
    PIECE.div_ceil(work.max(1))
}

/// Calls `body` on pieces of `target`, whole planes of `plane` elements, with the number of the first. A plane is
/// computed from `source` elements.
#[inline(never)]
pub(super) fn for_planes<T: Send>(
    target: &mut [T],
    plane: usize,
    source: usize,
    body: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    if !target.is_empty() {
        let count = planes_a_piece(plane + source);
        parallel(target.chunks_mut(count * plane).enumerate(), |(piece, planes)| body(piece * count, planes));
    }
}
