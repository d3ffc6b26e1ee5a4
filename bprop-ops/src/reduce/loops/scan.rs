//! Carries a state along an axis.

use bprop::kernel::parallel;

use super::{PIECE, vectorize_floats};
use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;

/// The axis and the direction of a scan.
#[derive(Clone, Copy)]
pub(in crate::reduce) struct Scan {
    extent: usize,
    inner: usize,
    reverse: bool,
}

impl Scan {
    #[inline(never)]
    pub(in crate::reduce) fn new(shape: &Shape, axis: i64, reverse: bool) -> Result<Self> {
        let (_, extent, inner) = shape.around(shape.axis(axis)?);
        Ok(Self { extent, inner, reverse })
    }

    /// Calls `step` with the state, which begins as `start`, and an element of each input, and writes what it returns.
    pub(in crate::reduce) fn run<T: Element, U: Element, S: Copy + Sync, const N: usize>(
        self,
        inputs: [&[T]; N],
        y: &mut [U],
        start: S,
        step: impl Fn(&mut S, [T; N]) -> U + Sync,
    ) {
        let slab = self.extent * self.inner;
        for_pieces(y, slab, &|offset, y| {
            let mut states = filled(start, self.inner).or_fail();
            vectorize_floats::<T>(
                #[inline(always)]
                || {
                    for (index, y) in y.chunks_exact_mut(slab).enumerate() {
                        let inputs = parts(inputs, offset + index * slab, slab);
                        if self.inner == 1 {
                            self.along_run(inputs, y, start, &step);
                        } else {
                            states.fill(start);
                            self.across_rows(inputs, y, &mut states, &step);
                        }
                    }
                },
            );
        });
    }

    #[inline(always)]
    fn position(self, turn: usize) -> usize {
        if self.reverse { self.extent - 1 - turn } else { turn }
    }

    #[inline(always)]
    fn along_run<T: Element, U, S, const N: usize>(
        self,
        inputs: [&[T]; N],
        y: &mut [U],
        mut state: S,
        step: &impl Fn(&mut S, [T; N]) -> U,
    ) {
        for turn in 0..self.extent {
            let at = self.position(turn);
            y[at] = step(&mut state, elements(inputs, at));
        }
    }

    #[inline(always)]
    fn across_rows<T: Element, U, S, const N: usize>(
        self,
        inputs: [&[T]; N],
        y: &mut [U],
        states: &mut [S],
        step: &impl Fn(&mut S, [T; N]) -> U,
    ) {
        let inner = states.len();
        for turn in 0..self.extent {
            let first = self.position(turn) * inner;
            let (rows, y) = (parts(inputs, first, inner), &mut y[first..][..inner]);
            for at in 0..inner {
                y[at] = step(&mut states[at], elements(rows, at));
            }
        }
    }
}

/// Hands whole slabs of `y`, with their offset, to the threads.
#[inline(never)]
fn for_pieces<U: Element>(y: &mut [U], slab: usize, body: &(dyn Fn(usize, &mut [U]) + Sync)) {
    if !y.is_empty() {
        let length = PIECE.next_multiple_of(slab);
        parallel(y.chunks_mut(length).enumerate(), |(piece, y)| body(piece * length, y));
    }
}

#[inline(always)]
fn parts<T, const N: usize>(mut inputs: [&[T]; N], first: usize, length: usize) -> [&[T]; N] {
    for input in &mut inputs {
        *input = &input[first..][..length];
    }
    inputs
}

#[inline(always)]
fn elements<T: Element, const N: usize>(inputs: [&[T]; N], at: usize) -> [T; N] {
    let mut elements = [T::ZERO; N];
    for (element, input) in elements.iter_mut().zip(inputs) {
        *element = input[at];
    }
    elements
}
