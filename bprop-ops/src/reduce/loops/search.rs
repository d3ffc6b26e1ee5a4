//! Finds where an extreme lies along an axis.

use bprop::kernel::{parallel, vectorize};

use super::fold::fold_run;
use super::{End, LANES, PIECE};
use crate::prelude::*;

/// Writes the index and the value of the first extreme along an axis that is not empty.
pub(in crate::reduce) fn first_extremes<E: End, T: Number>(x: &In<T>, axis: usize, index: &mut [i64], value: &mut [T]) {
    if x.is_empty() {
        return;
    }
    let (_, extent, inner) = x.shape().around(axis);
    let count = PIECE.div_ceil(extent * inner) * inner;
    let results = index.chunks_mut(count).zip(value.chunks_mut(count));
    parallel(x.chunks(count * extent).zip(results), |(x, (index, value))| {
        let results = index.chunks_exact_mut(inner).zip(value.chunks_exact_mut(inner));
        vectorize(
            #[inline(always)]
            || {
                for (slab, (index, value)) in x.chunks_exact(extent * inner).zip(results) {
                    if inner == 1 {
                        let position = search_run::<E, T>(slab);
                        (index[0], value[0]) = (position as i64, slab[position]);
                    } else {
                        search_rows::<E, T>(slab, index, value);
                    }
                }
            },
        );
    });
}

/// Finds the extreme first and then its place, since both of those loops vectorise.
#[inline(always)]
fn search_run<E: End, T: Number>(run: &[T]) -> usize {
    let best = fold_run(run, E::pick);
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
