//! Finds where an extreme lies along an axis.

use bprop::kernel::parallel;

use super::fold::fold_slabs;
use super::{End, LANES, PIECE, vectorize_floats};
use crate::prelude::*;

/// Elements that stay in the first cache between two passes, unless one run has more.
const BLOCK: usize = 1 << 11;

/// Writes the index and the value of the first extreme along an axis that is not empty.
pub(in crate::reduce) fn first_extremes<E: End, T: Number>(x: &In<T>, axis: usize, index: &mut [i64], value: &mut [T]) {
    if x.is_empty() {
        return;
    }
    let (_, extent, inner) = x.shape().around(axis);
    let count = PIECE.div_ceil(extent * inner) * inner;
    let results = index.chunks_mut(count).zip(value.chunks_mut(count));
    parallel(x.chunks(count * extent).zip(results), |(x, (index, value))| {
        if inner == 1 {
            // The extremes come first and then their places, since both of those loops vectorise.
            let runs = BLOCK.div_ceil(extent);
            for (x, (index, value)) in x.chunks(runs * extent).zip(index.chunks_mut(runs).zip(value.chunks_mut(runs))) {
                fold_slabs(x, 1, value, &E::pick);
                find_in_runs(x, extent, index, value);
            }
            return;
        }
        let results = index.chunks_exact_mut(inner).zip(value.chunks_exact_mut(inner));
        vectorize_floats::<T>(
            #[inline(always)]
            || {
                for (slab, (index, value)) in x.chunks_exact(extent * inner).zip(results) {
                    search_rows::<E, T>(slab, index, value);
                }
            },
        );
    });
}

/// Finds the first element of each run that is its `value` or NaN, and puts that in the value's place.
#[inline(never)]
fn find_in_runs<T: Number>(x: &[T], extent: usize, index: &mut [i64], value: &mut [T]) {
    vectorize_floats::<T>(
        #[inline(always)]
        || {
            for (run, (index, value)) in x.chunks_exact(extent).zip(index.iter_mut().zip(value)) {
                let position = find(run, *value);
                (*index, *value) = (position as i64, run[position]);
            }
        },
    );
}

#[inline(always)]
fn find<T: Number>(run: &[T], best: T) -> usize {
    let is_best = |&value: &T| (value == best) | value.is_nan();
    let mut start = 0;
    for block in run.as_chunks::<LANES>().0 {
        if block.iter().fold(false, |found, value| found | is_best(value)) {
            break;
        }
        start += LANES;
    }
    start + run[start..].iter().take_while(|value| !is_best(value)).count()
}

#[inline(always)]
fn search_rows<E: End, T: Number>(slab: &[T], index: &mut [i64], value: &mut [T]) {
    index.fill(0);
    value.copy_from_slice(&slab[..value.len()]);
    for (position, row) in (0..).zip(slab.chunks_exact(value.len())).skip(1) {
        for ((index, best), &new) in index.iter_mut().zip(&mut *value).zip(row) {
            let wins = E::beats(new, *best);
            *index = if wins { position } else { *index };
            *best = if wins { new } else { *best };
        }
    }
}
