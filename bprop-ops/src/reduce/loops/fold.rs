//! Reduces axes with an operation whose order does not matter.

use bprop::kernel::parallel;

use super::{LANES, PIECE, vectorize_floats};
use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;
use crate::reduce::axes::Axes;

/// Combines the elements of `x` over some axes. No elements give `empty`.
pub(in crate::reduce) fn fold_axes<T: Element>(
    x: &In<T>,
    axes: &[i64],
    y: &mut [T],
    empty: T,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    if x.is_empty() {
        y.fill(empty);
        return Ok(());
    }
    // Only this closure is compiled for each operation.
    fold_with(x, &Axes::new(x.shape(), axes)?.result(true), y, &|x, inner, y| fold_slabs(x, inner, y, &combine));
    Ok(())
}

/// The [`FoldSlabs`] of an operation.
#[inline(never)]
pub(super) fn fold_slabs<T: Element>(x: &[T], inner: usize, y: &mut [T], combine: &impl Fn(T, T) -> T) {
    let slabs = x.chunks_exact(x.len() / (y.len() / inner));
    vectorize_floats::<T>(
        #[inline(always)]
        || {
            for (slab, y) in slabs.zip(y.chunks_exact_mut(inner)) {
                if inner == 1 { y[0] = fold_run(slab, combine) } else { fold_rows(slab, y, combine) }
            }
        },
    );
}

/// Reduces each slab, whose rows have the given length, to one row.
type FoldSlabs<'a, T> = &'a (dyn Fn(&[T], usize, &mut [T]) + Sync);

/// Takes one pass for each run of adjacent reduced axes, which have extent 1 in `kept`.
#[inline(never)]
fn fold_with<T: Element>(x: &In<T>, kept: &[usize], y: &mut [T], fold: FoldSlabs<T>) {
    let axes: Vec<_> = x.shape().iter().zip(kept).filter(|&(&extent, _)| extent > 1).collect();
    let (mut partial, mut inner) = (None::<Vec<T>>, x.len());
    for run in axes.chunk_by(|a, b| (*a.1 == 1) == (*b.1 == 1)) {
        let extent: usize = run.iter().map(|axis| axis.0).product();
        inner /= extent;
        if *run[0].1 == 1 {
            let source = partial.as_deref().unwrap_or(x);
            if source.len() / extent == y.len() {
                return fold_axis(source, extent, inner, y, fold);
            }
            let mut reduced = filled(T::ZERO, source.len() / extent).or_fail();
            fold_axis(source, extent, inner, &mut reduced, fold);
            partial = Some(reduced);
        }
    }
    y.copy_from_slice(x);
}

#[inline(never)]
fn fold_axis<T: Element>(x: &[T], extent: usize, inner: usize, y: &mut [T], fold: FoldSlabs<T>) {
    let (slab, band) = (extent * inner, PIECE.div_ceil(inner).max(LANES));
    if extent <= 2 * band {
        let count = PIECE.div_ceil(slab);
        return parallel(x.chunks(count * slab).zip(y.chunks_mut(count * inner)), |(x, y)| fold(x, inner, y));
    }
    // Threads share a tall slab by bands of rows.
    let mut partial = filled(T::ZERO, extent.div_ceil(band) * inner).or_fail();
    for (x, y) in x.chunks(slab).zip(y.chunks_mut(inner)) {
        parallel(x.chunks(band * inner).zip(partial.chunks_mut(inner)), |(x, y)| fold(x, inner, y));
        fold(&partial, inner, y);
    }
}

/// Combines a run that is not empty.
#[inline(always)]
fn fold_run<T: Element>(run: &[T], combine: impl Fn(T, T) -> T) -> T {
    let (blocks, tail) = run.as_chunks::<LANES>();
    // The compiler vectorises exact operations by itself, and with far less code.
    let Some((&(mut lanes), blocks)) = blocks.split_first().filter(|_| T::DTYPE.is_float()) else {
        return run[1..].iter().copied().fold(run[0], combine);
    };
    for block in blocks {
        merge(&mut lanes, block, &combine);
    }
    merge(&mut lanes, tail, &combine);
    for halving in 1..=LANES.ilog2() {
        let (low, high) = lanes.split_at_mut(LANES >> halving);
        merge(low, high, &combine);
    }
    lanes[0]
}

#[inline(always)]
fn fold_rows<T: Element>(slab: &[T], y: &mut [T], combine: impl Fn(T, T) -> T) {
    let (first, rest) = slab.split_at(y.len());
    y.copy_from_slice(first);
    for row in rest.chunks_exact(y.len()) {
        merge(y, row, &combine);
    }
}

#[inline(always)]
fn merge<T: Element>(totals: &mut [T], values: &[T], combine: impl Fn(T, T) -> T) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = combine(*total, value);
    }
}
