//! Divides work into tasks.

use std::ops::Range;

/// The multiply-adds, a few microseconds' worth, that repay handing a task to another thread.
const TASK_WORK: usize = 200_000;

/// How many tasks, up to `most`, the given multiply-adds repay. A power of two suits most core counts.
pub(super) fn task_count(work: usize, most: usize) -> usize {
    1 << (work / TASK_WORK).min(most).max(1).ilog2()
}

/// Cuts `0..len` at multiples of `unit` into at most `count` nearly equal ranges, none of them empty.
pub(super) fn ranges(len: usize, count: usize, unit: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let units = len.div_ceil(unit);
    let count = count.max(1).min(units);
    let edge = move |i: usize| (i * units / count * unit).min(len);
    (0..count).map(move |i| edge(i)..edge(i + 1))
}

/// Every item of `outer` with every item of `inner`.
pub(super) fn pairs<A: Clone, B>(
    mut outer: impl Iterator<Item = A> + Clone,
    inner: impl Iterator<Item = B> + Clone,
) -> impl Iterator<Item = (A, B)> + Clone {
    // `flat_map` would do the same with several times the code.
    let (mut first, mut rest) = (outer.next(), inner.clone());
    std::iter::from_fn(move || {
        loop {
            let a = first.as_ref()?;
            match rest.next() {
                Some(b) => return Some((a.clone(), b)),
                None => (first, rest) = (outer.next(), inner.clone()),
            }
        }
    })
}
