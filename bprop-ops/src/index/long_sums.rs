//! Keeps the digits of a row to which many `f32` terms are added one by one.

use bprop::kernel::{Scratch, vectorize};

use crate::compute::scratch::{OrFail, collected, scratch, stale};
use crate::prelude::*;

/// A sum with this many terms is long.
const LONG_SUM: u8 = u8::MAX;

/// How terms are added to the rows of a table. The core adds a row-sparse tensor to a dense one in the same way, so
/// ranks that hold a sum in different forms agree to the bit.
pub(crate) enum Summation {
    /// In the table's own dtype.
    Plain,
    /// All in `f64`: see [`in_f64`].
    Wide,
    /// Only the long sums in `f64`: see [`add_with_long_sums`].
    Mixed,
}

impl Summation {
    /// For `count` terms that go to `extent` rows.
    pub(crate) fn of<T: Element>(count: usize, extent: usize, may_be_crowded: impl FnOnce() -> bool) -> Self {
        let least = usize::from(LONG_SUM);
        match T::DTYPE {
            DType::F32 if count >= least.div_ceil(2).saturating_mul(extent) => Self::Wide,
            DType::F32 if count >= least && may_be_crowded() => Self::Mixed,
            _ => Self::Plain,
        }
    }

    /// Whether one of the `count` rows may have a long sum.
    pub(crate) fn may_be_crowded(rows: impl Iterator<Item = i64>, count: usize) -> bool {
        let mut tally = Tally::new(count);
        rows.filter_map(|row| usize::try_from(row).ok()).for_each(|row| tally.count(row));
        tally.has_crowd()
    }
}

/// Counts rows by their hashes, which stays in cache, and is too much only where they collide.
pub(super) struct Tally {
    counts: Scratch<u8>,
    shift: u32,
}

impl Tally {
    pub(super) fn new(terms: usize) -> Self {
        let bits = terms.max(8).ilog2() - 2;
        Self { counts: scratch(0, 1 << bits), shift: u64::BITS - bits }
    }

    #[inline(always)]
    pub(super) fn count(&mut self, row: usize) {
        let count = &mut self.counts[((row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize];
        *count = count.saturating_add(1);
    }

    pub(super) fn has_crowd(&self) -> bool {
        self.counts.contains(&LONG_SUM)
    }
}

/// Lets `update` work on a wider copy of `table`, which is rounded once at the end.
pub(crate) fn in_f64<T: Element>(table: &mut [T], update: impl FnOnce(&mut [f64])) {
    let mut wide = stale(table.len());
    wide.iter_mut().zip(&*table).for_each(|(slot, value)| *slot = value.to_f64());
    update(&mut wide);
    table.iter_mut().zip(&*wide).for_each(|(slot, &value)| *slot = T::of(value));
}

/// For each term `(row, values, scale)`, adds that multiple of the values to a row of `table`, unless it is negative.
#[inline(never)]
pub(crate) fn add_with_long_sums<'a, T: Number>(
    terms: impl Iterator<Item = (i64, &'a [T], T)> + Clone,
    width: usize,
    table: &mut [T],
) {
    // The callers have only `f32` here, and the other dtypes need not be compiled.
    if const { !matches!(T::DTYPE, DType::F32) } {
        unreachable!("only sums of f32 are widened");
    }
    let terms = terms.filter_map(|(row, values, scale)| Some((usize::try_from(row).ok()?, values, scale)));
    let mut counts = scratch(0u8, table.len() / width);
    terms.clone().for_each(|(row, ..)| counts[row] = counts[row].saturating_add(1));
    let long = collected((0..counts.len()).filter(|&row| counts[row] == LONG_SUM)).or_fail();
    let starts = long.iter().flat_map(|row| &table[row * width..][..width]);
    let mut sums = collected(starts.map(|value| value.to_f64())).or_fail();
    vectorize(
        #[inline(always)]
        || {
            for (row, values, scale) in terms {
                if counts[row] < LONG_SUM {
                    let sums = table[row * width..].iter_mut();
                    sums.zip(values).for_each(|(sum, &value)| *sum = sum.plus(scale.times(value)));
                } else {
                    let sums = sums[long.partition_point(|&other| other < row) * width..].iter_mut();
                    sums.zip(values).for_each(|(sum, value)| *sum += scale.to_f64() * value.to_f64());
                }
            }
        },
    );
    for (row, sums) in long.iter().zip(sums.chunks_exact(width)) {
        table[row * width..].iter_mut().zip(sums).for_each(|(slot, &sum)| *slot = T::of(sum));
    }
}
