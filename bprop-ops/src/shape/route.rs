//! Copies between two row-major tensors whose positions correspond axis by axis.

use std::borrow::Cow;

use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;

/// Evenly spaced positions.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub(crate) start: isize,
    pub(crate) step: isize,
}

impl Steps {
    pub(crate) fn up_from(start: usize) -> Self {
        Self { start: start as isize, step: 1 }
    }

    /// The positions below `end`, backwards.
    pub(crate) fn down_from(end: usize) -> Self {
        Self { start: end as isize - 1, step: -1 }
    }

    pub(crate) fn scaled(self, stride: usize) -> Self {
        Self { start: self.start * stride as isize, step: self.step * stride as isize }
    }

    #[inline(always)]
    fn at(self, index: usize) -> isize {
        self.start + index as isize * self.step
    }

    fn shifted(self, offset: isize) -> Self {
        Self { start: self.start + offset, ..self }
    }
}

/// `count` positions of the source, and where they go in the target.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) count: usize,
    pub(crate) from: Steps,
    pub(crate) to: Steps,
}

impl Span {
    pub(crate) fn consecutive(count: usize, from: usize, to: usize) -> Self {
        Self { count, from: Steps::up_from(from), to: Steps::up_from(to) }
    }

    pub(crate) fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    fn shifted(self, from: isize, to: isize) -> Self {
        Self { from: self.from.shifted(from), to: self.to.shifted(to), ..self }
    }

    /// This span and the one inside each of its positions as one, if together they are evenly spaced.
    fn merged(self, inner: Self) -> Option<Self> {
        let length = inner.count as isize;
        let is_even = self.from.step == length * inner.from.step && self.to.step == length * inner.to.step;
        is_even.then(|| Self { count: self.count * inner.count, ..inner.shifted(self.from.start, self.to.start) })
    }
}

/// The distance between neighbours along each axis of a row-major tensor.
#[inline(never)]
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The spans of each axis, in elements and innermost first. Every combination of their positions moves one element.
pub(crate) struct Route(Vec<Vec<Span>>);

impl Route {
    /// From the spans of each axis, in elements and outermost first.
    pub(crate) fn new(mut axes: impl DoubleEndedIterator<Item = Vec<Span>>) -> Self {
        Self::merged(&mut || axes.next_back())
    }

    #[inline(never)]
    fn merged(next_outer: &mut dyn FnMut() -> Option<Vec<Span>>) -> Self {
        let mut kept = vec![vec![Span::consecutive(1, 0, 0)]];
        while let Some(mut spans) = next_outer() {
            spans.retain(|span| span.count > 0);
            let last = kept.len() - 1;
            match (&spans[..], &kept[last][..]) {
                ([], _) => return Self(vec![spans]),
                ([only @ Span { count: 1, .. }], _) => {
                    kept[last].iter_mut().for_each(|span| *span = span.shifted(only.from.start, only.to.start));
                }
                (_, [only @ Span { count: 1, .. }]) => {
                    kept[last] = spans.iter().map(|span| span.shifted(only.from.start, only.to.start)).collect();
                }
                (_, &[inner]) if let Some(merged) = spans.iter().map(|span| span.merged(inner)).collect() => {
                    kept[last] = merged;
                }
                _ => kept.push(spans),
            }
        }
        Self(kept)
    }

    /// From the spans of each axis of two tensors of one rank, in positions along that axis.
    pub(crate) fn between(source: &[usize], target: &[usize], spans: impl Fn(usize) -> Vec<Span>) -> Self {
        Self::scaled(source, target, &spans)
    }

    fn scaled(source: &[usize], target: &[usize], spans: &dyn Fn(usize) -> Vec<Span>) -> Self {
        let (from, to) = (strides(source), strides(target));
        Self::new((0..source.len()).map(|axis| {
            let scaled = |span: Span| Span { from: span.from.scaled(from[axis]), to: span.to.scaled(to[axis]), ..span };
            spans(axis).into_iter().map(scaled).collect()
        }))
    }

    pub(crate) fn copy<T: Copy>(&self, source: &[T], target: &mut [T]) {
        self.combine(source, target, |slot, value| *slot = value);
    }

    /// Adds to zeros, or to floats.
    pub(crate) fn spread<T: Element>(&self, source: &[T], target: &mut [T]) {
        let sum = |a: T, b: T| if T::DTYPE.is_float() { T::of(a.to_f64() + b.to_f64()) } else { b };
        self.combine(source, target, |slot, value| *slot = sum(*slot, value));
    }

    #[inline(never)]
    pub(crate) fn combine<T: Copy>(&self, source: &[T], target: &mut [T], put: impl Fn(&mut T, T)) {
        for_each_line(&self.0[1..], 0, 0, &mut |from, to| {
            for span in &self.0[0] {
                let Span { count, from, to } = span.shifted(from, to);
                if (from.step, to.step) == (1, 1) {
                    let values = &source[from.start as usize..][..count];
                    target[to.start as usize..].iter_mut().zip(values).for_each(|(slot, &value)| put(slot, value));
                } else {
                    (0..count).for_each(|at| put(&mut target[to.at(at) as usize], source[from.at(at) as usize]));
                }
            }
        });
    }
}

fn for_each_line(axes: &[Vec<Span>], from: isize, to: isize, visit: &mut dyn FnMut(isize, isize)) {
    let Some((spans, inner)) = axes.split_last() else { return visit(from, to) };
    for span in spans {
        (0..span.count).for_each(|at| for_each_line(inner, from + span.from.at(at), to + span.to.at(at), visit));
    }
}

/// The elements of `x` broadcast to `shape`, which it must fit.
#[inline(never)]
pub(crate) fn stretched<'a, T: Element>(x: &'a In<T>, shape: &Shape) -> Cow<'a, [T]> {
    if x.len() == shape.size() {
        return Cow::Borrowed(x);
    }
    let (own, mut elements) = (with_rank(x.shape(), shape.len()), filled(T::ZERO, shape.size()).or_fail());
    let span = |axis: usize| {
        let from = Steps { start: 0, step: isize::from(own[axis] != 1) };
        vec![Span { count: shape[axis], from, to: Steps::up_from(0) }]
    };
    Route::between(&own, shape, span).copy(x, &mut elements);
    Cow::Owned(elements)
}

/// The extents after as many leading ones as make up `rank`.
#[inline(never)]
pub(crate) fn with_rank(extents: &[usize], rank: usize) -> Shape {
    std::iter::repeat_n(1, rank.saturating_sub(extents.len())).chain(extents.iter().copied()).collect()
}
