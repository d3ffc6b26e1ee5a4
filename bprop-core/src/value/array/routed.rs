//! An array whose elements still lie in others, as those of a concatenation or a pad do. Only plans hold one.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Array, Storage};
use crate::Result;
use crate::value::scratch::PoolBox;
use crate::value::{Abstract, Walk};

/// Consecutive elements that come from consecutive ones of a source, or are zeros.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    /// Where it ends. It starts where the one before ends.
    pub(crate) end: usize,
    /// The index of the source, and the position there of the first element.
    pub(crate) from: Option<(usize, usize)>,
}

pub(crate) struct Routed {
    stretches: Arc<[Stretch]>,
    sources: SmallVec<[(Array, Walk); 2]>,
}

/// A position, a length, and the source with the place in it, unless the elements are zeros.
type Part<'a> = (usize, usize, Option<(&'a (Array, Walk), usize)>);

impl Array {
    /// # Safety
    /// The stretches cover `meta`, and lie within `sources`, which are dense and have its dtype.
    pub(crate) unsafe fn routed(
        meta: Abstract,
        stretches: Arc<[Stretch]>,
        sources: &mut dyn Iterator<Item = &Self>,
    ) -> Result<Self> {
        let mut routed = Routed { stretches, sources: SmallVec::new() };
        sources.for_each(|source| routed.sources.push((source.clone(), source.walk(&source.meta().shape))));
        Ok(Self::new(meta, Storage::Routed(PoolBox::new(routed)?)))
    }

    #[inline]
    pub(crate) fn as_routed(&self) -> Option<&Routed> {
        if let Storage::Routed(routed) = &self.0.storage { Some(routed) } else { None }
    }
}

impl Routed {
    /// The parts of the `count` elements from `start`.
    fn parts(&self, start: usize, count: usize) -> impl Iterator<Item = Part<'_>> {
        let first = self.stretches.partition_point(|stretch| stretch.end <= start);
        let before = first.checked_sub(1).map_or(0, |before| self.stretches[before].end);
        self.stretches[first..].iter().scan(before, move |begins, stretch| {
            let (own, at) = (std::mem::replace(begins, stretch.end), start);
            let (at, end) = (own.max(at), stretch.end.min(start + count));
            let from = stretch.from.map(|(source, first)| (&self.sources[source], first + at - own));
            (at < end).then(|| (at - start, end - at, from))
        })
    }

    /// How many of the `count` elements from `start` to take next, so that a long stretch is read where it lies.
    pub(crate) fn tile(&self, start: usize, count: usize) -> usize {
        const LONG: usize = 256;
        let mut parts = self.parts(start, count);
        match parts.find(|&(_, length, _)| length >= LONG) {
            Some((0, length, _)) => length,
            Some((at, ..)) => at.next_multiple_of(8),
            None => count,
        }
    }

    /// The address of the `count` elements from `start`, if they follow each other in one source.
    pub(crate) fn consecutive(&self, start: usize, count: usize) -> Option<*mut u8> {
        let (_, length, from) = self.parts(start, count).next()?;
        let ((source, walk), first) = from.filter(|_| length == count)?;
        Some(source.data().wrapping_offset(walk.consecutive(first, count)? * source.meta().dtype.size() as isize))
    }

    /// # Safety
    /// The array has the `count` elements of `width` bytes from `start`, and `target` has room for them.
    pub(crate) unsafe fn gather(&self, width: usize, start: usize, count: usize, target: *mut u8) {
        for (at, length, from) in self.parts(start, count) {
            // SAFETY: the caller's promise, and that of `Array::routed`.
            unsafe {
                match (from, target.add(at * width)) {
                    (Some(((source, walk), first)), to) => {
                        walk.gather(source.meta().dtype, source.data(), first, length, to)
                    }
                    (None, to) => to.write_bytes(0, length * width),
                }
            }
        }
    }
}
