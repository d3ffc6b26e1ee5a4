//! Gathers and scatters in which every element has its own index along one axis.

use std::borrow::Cow;

use bprop::kernel::parallel;

use super::long_sums::{Summation, Tally, in_f64};
use super::rows::{PIECE, mark_last};
use crate::compute::scratch::scratch;
use crate::prelude::*;
use crate::shape::route::strides;

/// The entries of a piece of a scatter, whose scratch memory then stays in the first-level cache.
const SCATTERED: usize = PIECE / 16;

/// The position of `axis`, if a tensor of shape `indices` can index one of shape `table` along it.
pub(super) fn indexed_axis(table: &Shape, indices: &Shape, axis: i64) -> Result<usize> {
    let axis = table.axis(axis)?;
    let fits = indices.len() == table.len() && (0..table.len()).all(|at| at == axis || indices[at] <= table[at]);
    ensure!(fits, Value, "indices of shape {indices:?} must have the rank of {table:?}, and fit in it off axis {axis}");
    Ok(axis)
}

/// The elements of a table that are picked.
pub(super) struct Elements<'a> {
    /// Within the indexed axis.
    indices: Cow<'a, [i64]>,
    /// The table's stride along that axis.
    stride: usize,
    /// The extents of the indices and of the table on that axis.
    line: (usize, usize),
    /// The extents of the indices with the table's strides, 0 on the indexed axis; merged, and innermost first.
    axes: Vec<(usize, usize)>,
    /// The entries and the places at one position of the first axis, unless that is the indexed one.
    slab: Option<(usize, usize)>,
}

/// Checks indices against an extent, and makes them plain.
type Resolve = for<'a> fn(&str, &'a [i64], usize) -> Result<Cow<'a, [i64]>>;

type Write<'a, T> = dyn Fn(usize, usize, &[T], &mut [T]) + Sync + 'a;

impl<'a> Elements<'a> {
    #[inline(never)]
    pub(super) fn new(table: &Shape, name: &str, indices: &'a Indices, axis: i64, resolve: Resolve) -> Result<Self> {
        let (axis, mut steps) = (table.axis(axis)?, strides(table));
        let stride = std::mem::take(&mut steps[axis]);
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for (&extent, step) in indices.shape().iter().zip(steps).rev().filter(|axis| *axis.0 != 1) {
            match axes.last_mut() {
                Some((inner, inner_step)) if *inner * *inner_step == step => *inner *= extent,
                _ => axes.push((extent, step)),
            }
        }
        axes.resize(axes.len().max(1), (1, 0));
        let line = (indices.shape()[axis], table[axis]);
        let slab = (axis > 0).then(|| (indices.shape().without(0).size(), table.without(0).size()));
        Ok(Self { indices: resolve(name, indices, table[axis])?, stride, line, axes, slab })
    }

    /// Calls `visit` on `count` indices from `first`, with the number of those before it and its place in the table.
    #[inline(always)]
    fn each(&self, first: usize, count: usize, mut visit: impl FnMut(usize, usize)) {
        let ((width, step), stride, end) = (self.axes[0], self.stride, first + count);
        let mut start = first;
        while start < end {
            let (mut rest, mut base) = (start, 0);
            for &(extent, step) in &self.axes {
                (rest, base) = (rest / extent, base + rest % extent * step);
            }
            let line = &self.indices[start..end.min(start - start % width + width)];
            for (at, &index) in (start - first..).zip(line) {
                visit(at, base + index as usize * stride);
                base += step;
            }
            start += line.len();
        }
    }

    #[inline(never)]
    pub(super) fn gather<T: Element>(&self, table: &[T], picked: &mut [T]) {
        parallel(picked.chunks_mut(PIECE).enumerate(), |(piece, slots)| {
            self.each(piece * PIECE, slots.len(), move |at, place| slots[at] = table[place]);
        });
    }

    /// The entries and the places of one piece of threaded work, in which no other piece has a share.
    fn piece(&self, places: usize) -> (usize, usize) {
        let (entries, places) = self.slab.unwrap_or((self.indices.len(), places));
        let slabs = SCATTERED.div_ceil(entries.max(places / 4).max(1));
        ((slabs * entries).max(1), slabs.saturating_mul(places).max(1))
    }

    /// Calls `write` on each piece, with the number of the entries and of the places before it.
    fn in_pieces<T: Element>(&self, picked: &[T], table: &mut [T], write: &Write<'_, T>) {
        let (entries, places) = self.piece(table.len());
        let pieces = picked.chunks(entries).zip(table.chunks_mut(places));
        parallel(pieces.enumerate(), |(piece, (picked, table))| write(piece * entries, piece * places, picked, table));
    }

    #[inline(never)]
    pub(super) fn assign<T: Element>(&self, picked: &[T], table: &mut [T]) {
        self.in_pieces(picked, table, &|first, base, picked, table| {
            self.each(first, picked.len(), move |at, place| table[place - base] = picked[at]);
        });
    }

    /// Leaves in each place the largest or the smallest of what it holds and gets. NaN is both.
    #[inline(never)]
    pub(super) fn keep_extremes<T: Number>(&self, picked: &[T], table: &mut [T], largest: bool) {
        self.in_pieces(picked, table, &|first, base, picked, table| {
            self.each(first, picked.len(), move |at, place| {
                let (new, old) = (picked[at], table[place - base]);
                // Apart, each comparison is one instruction and no branch.
                let (larger, smaller) = (if new > old { new } else { old }, if new < old { new } else { old });
                table[place - base] = [smaller, larger, new, new][usize::from(largest) + 2 * usize::from(new.is_nan())];
            });
        });
    }

    /// For each index, whether no later one names the same of the table's `places`.
    pub(super) fn mark_last(&self, places: usize, is_last: &mut [bool]) {
        let (entries, piece_places) = self.piece(places);
        parallel(is_last.chunks_mut(entries).enumerate(), |(piece, is_last)| {
            let (mut found, base) = (scratch(0, is_last.len()), piece * piece_places);
            self.each(piece * entries, found.len(), |at, place| found[at] = (place - base) as i64);
            mark_last(&found, piece_places.min(places), is_last);
        });
    }

    #[inline(never)]
    pub(super) fn add<T: Element>(&self, picked: &[T], table: &mut [T]) {
        self.in_pieces(picked, table, &|first, base, picked, table| {
            let may_be_crowded = || {
                // In a table this small, wide sums cost less than finding out.
                if table.len() <= 2 * picked.len() {
                    return true;
                }
                let mut tally = Tally::new(picked.len());
                self.each(first, picked.len(), |_, place| tally.count(place));
                tally.has_crowd()
            };
            // Only the entries of one line along the axis can name the same place.
            if const { matches!(T::DTYPE, DType::F32) }
                && !matches!(Summation::of::<T>(self.line.0, self.line.1, may_be_crowded), Summation::Plain)
            {
                let add = |sums: &mut [f64]| {
                    // A run of terms for one place stays in a register.
                    let (mut last, mut sum) = (0, sums[0]);
                    self.each(first, picked.len(), |at, place| {
                        if place - base != last {
                            sums[last] = sum;
                            (last, sum) = (place - base, sums[place - base]);
                        }
                        sum += picked[at].to_f64();
                    });
                    sums[last] = sum;
                };
                return in_f64(table, add);
            }
            self.each(first, picked.len(), move |at, place| {
                table[place - base] = sum_of(table[place - base], picked[at])
            });
        });
    }
}

/// A sum in any dtype. An `f64` has enough digits to round a sum of two `f32` correctly.
#[inline(always)]
fn sum_of<T: Element>(a: T, b: T) -> T {
    match T::DTYPE.is_float() {
        true => T::of(a.to_f64() + b.to_f64()),
        false => T::of_integer(a.cast::<i64>().wrapping_add(b.cast())),
    }
}
