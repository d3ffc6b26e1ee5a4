//! Gathers and scatters that move whole rows: the slices of a tensor along one axis.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bprop::kernel::{parallel, vectorize};

use super::long_sums::{Summation, add_with_long_sums, in_f64};
use crate::compute::scratch::{collected, scratch};
use crate::prelude::*;

/// Elements in one piece of threaded work.
pub(crate) const PIECE: usize = 1 << 16;

/// The position of a row that reads as zeros and is never written.
pub(crate) const NOWHERE: i64 = -1;

/// The least and the largest index, which are the wrong way round if there is none.
#[inline(never)]
pub(super) fn extremes(indices: &[i64]) -> (i64, i64) {
    vectorize(
        #[inline(always)]
        || indices.iter().fold((i64::MAX, i64::MIN), |(least, most), &index| (least.min(index), most.max(index))),
    )
}

/// Whether all indices lie from 0 to `end - 1`, by their signs, which is much quicker than their extremes.
fn are_plain(indices: &[i64], end: i64) -> bool {
    let (signs, last) = (AtomicI64::new(0), end.saturating_sub(1));
    parallel(indices.chunks(4 * PIECE), |piece| {
        let own = vectorize(
            #[inline(always)]
            || piece.iter().fold(0, |signs, &index| signs | index | last.wrapping_sub(index)),
        );
        signs.fetch_or(own, Relaxed);
    });
    end > 0 && signs.into_inner() >= 0
}

/// Refuses indices outside `allowed`, and says whether any is negative.
#[inline(never)]
pub(crate) fn require_within(name: &str, indices: &[i64], allowed: Range<i64>) -> Result<bool> {
    if allowed.start <= 0 && are_plain(indices, allowed.end) {
        return Ok(false);
    }
    let (least, most) = extremes(indices);
    let culprit = if least < allowed.start { least } else { most };
    let fits = indices.is_empty() || allowed.contains(&culprit);
    ensure!(fits, Value, "`{name}` holds {culprit}, which is out of range for extent {}", allowed.end);
    Ok(least < 0)
}

/// Indices from 0 to `extent - 1`.
#[inline(never)]
pub(crate) fn plain<'a>(name: &str, indices: &'a [i64], extent: usize) -> Result<Cow<'a, [i64]>> {
    require_within(name, indices, 0..extent as i64).map(|_| indices.into())
}

/// Indices that may count from the end, as plain ones.
#[inline(never)]
pub(crate) fn wrapped<'a>(name: &str, indices: &'a [i64], extent: usize) -> Result<Cow<'a, [i64]>> {
    let extent = extent as i64;
    Ok(match require_within(name, indices, -extent..extent)? {
        true => collected(indices.iter().map(|&index| if index < 0 { index + extent } else { index }))?.into(),
        false => indices.into(),
    })
}

pub(crate) fn require_shape(name: &str, found: &Abstract, expected: &[usize]) -> Result<()> {
    ensure!(*found.shape() == expected, Value, "`{name}` must have shape {expected:?}, not {:?}", found.shape());
    Ok(())
}

/// Refuses scratch memory of this shape, with `bytes` for each element, if it is more than a tensor may take.
pub(crate) fn require_possible(shape: &[usize], bytes: usize) -> Result<()> {
    let limit = bprop::limits::tensor_bytes();
    let bytes = shape.iter().fold(bytes, |bytes, &extent| bytes.saturating_mul(extent.max(1)));
    ensure!(bytes <= limit, Value, "shape {shape:?} exceeds the limit of {limit} bytes a tensor");
    Ok(())
}

/// For each of the positions, which lie below `extent`, whether no later one is the same.
pub(crate) fn mark_last(positions: &[i64], extent: usize, is_last: &mut [bool]) {
    let mut seen = scratch(false, extent);
    for (mark, &position) in is_last.iter_mut().zip(positions).rev() {
        *mark = !std::mem::replace(&mut seen[position as usize], true);
    }
}

/// The rows that are picked from a table of shape `[batches, blocks, extent, width]`, which gives a tensor of shape
/// `[batches, blocks, count, width]`.
pub(crate) struct Rows<'a> {
    /// `count` positions for each batch, below `extent`. A negative one is [`NOWHERE`].
    positions: Cow<'a, [i64]>,
    count: usize,
    blocks: usize,
    extent: usize,
    width: usize,
}

impl<'a> Rows<'a> {
    /// Rows of a table whose first `rank` axes count as one.
    #[inline(never)]
    pub(crate) fn leading(positions: Cow<'a, [i64]>, table: &[usize], rank: usize) -> Self {
        let (extent, width) = (table[..rank].iter().product(), table[rank..].iter().product());
        Self { count: positions.len(), positions, blocks: 1, extent, width }
    }

    /// Slices along an axis, where each position on the first `batch_dims` axes has its own share of `positions`.
    #[inline(never)]
    pub(crate) fn along(positions: Cow<'a, [i64]>, table: &Shape, axis: usize, batch_dims: usize) -> Self {
        let count = positions.len() / table[..batch_dims].iter().product::<usize>().max(1);
        let (_, extent, width) = table.around(axis);
        Self { positions, count, blocks: table[batch_dims..axis].iter().product(), extent, width }
    }

    fn positions_of(&self, block: usize) -> &[i64] {
        &self.positions[block / self.blocks * self.count..][..self.count]
    }

    /// Writes every element of `picked`.
    pub(crate) fn gather<T: Storable>(&self, table: &[T], picked: &mut [T]) {
        /// Only the bits matter, so one loop serves all the dtypes of an alignment.
        fn in_words<T, W: Copy + Default + Send + Sync>(rows: &Rows, table: &[T], picked: &mut [T]) {
            // SAFETY: an element is a whole number of words without padding, and a copy of one or zeros is one too.
            let (table, picked) = unsafe { (table.align_to::<W>().1, picked.align_to_mut::<W>().1) };
            rows.gather_words(rows.width * (size_of::<T>() / size_of::<W>()), table, picked);
        }
        match const { align_of::<T>() } {
            1 => in_words::<T, u8>(self, table, picked),
            2 => in_words::<T, u16>(self, table, picked),
            4 => in_words::<T, u32>(self, table, picked),
            _ => in_words::<T, u64>(self, table, picked),
        }
    }

    #[inline(never)]
    fn gather_words<T: Copy + Default + Send + Sync>(&self, width: usize, table: &[T], picked: &mut [T]) {
        let Self { count, extent, .. } = *self;
        if picked.is_empty() {
            return;
        }
        let rows = PIECE.div_ceil(width);
        parallel(picked.chunks_mut(rows * width).enumerate(), |(piece, mut rest)| {
            let (mut block, mut first) = (piece * rows / count, piece * rows % count);
            while !rest.is_empty() {
                let (positions, target) = (&self.positions_of(block)[first..], rest);
                let (target, after) = target.split_at_mut(target.len().min(positions.len() * width));
                read_rows(&table[block * extent * width..][..extent * width], positions, width, target);
                (block, first, rest) = (block + 1, 0, after);
            }
        });
    }

    /// Puts each element of `picked` into its place in `table`, in order.
    #[inline(never)]
    pub(crate) fn scatter<T: Send, U: Element>(&self, picked: &[U], table: &mut [T], put: impl Fn(&mut T, U) + Sync) {
        let Self { count, extent, width, .. } = *self;
        if picked.is_empty() || table.is_empty() {
            return;
        }
        let (from, to) = (count * width, extent * width);
        // Wide rows of a lone block are parted among threads, each of which looks at all the positions.
        let bands = if table.len() == to { (from / PIECE).min(width / 32).clamp(1, 8) } else { 1 };
        let length = if bands > 1 { extent.div_ceil(bands) * width } else { PIECE.div_ceil(from) * to };
        parallel(table.chunks_mut(length).enumerate(), |(piece, table)| {
            let first = piece * length % to / width;
            for (table, block) in table.chunks_mut(to).zip(piece * length / to..) {
                write_rows(&picked[block * from..][..from], self.positions_of(block), width, (first, table), &put);
            }
        });
    }

    #[inline(never)]
    pub(crate) fn assign<T: Element>(&self, picked: &[T], table: &mut [T]) {
        self.scatter(picked, table, |slot, value| *slot = value);
    }

    pub(crate) fn add<T: Number>(&self, picked: &[T], table: &mut [T]) {
        self.add_signed(picked, table, std::convert::identity);
    }

    /// [`add`](Self::add) for a kernel that also takes bools, which it does not add.
    pub(super) fn add_elements<T: Element>(&self, picked: &[T], table: &mut [T]) {
        fn add_as<T: Element, U: Number>(rows: &Rows, picked: &[T], table: &mut [T]) {
            if const { T::DTYPE as u8 == U::DTYPE as u8 } {
                // SAFETY: `DTYPE` names the type, so the casts change nothing.
                unsafe { rows.add(&*(&raw const *picked as *const [U]), &mut *(&raw mut *table as *mut [U])) }
            }
        }
        add_as::<T, f32>(self, picked, table);
        add_as::<T, f64>(self, picked, table);
        add_as::<T, i32>(self, picked, table);
        add_as::<T, i64>(self, picked, table);
    }

    pub(super) fn subtract<T: Number>(&self, picked: &[T], table: &mut [T]) {
        self.add_signed(picked, table, T::negated);
    }

    #[inline(never)]
    fn add_signed<T: Number>(&self, picked: &[T], table: &mut [T], signed: impl Fn(T) -> T + Sync) {
        let Self { count, extent, width, .. } = *self;
        if picked.is_empty() || table.is_empty() {
            return;
        }
        let batches = || self.positions.chunks(count).map(|positions| positions.iter().copied());
        let plainly = |table| self.scatter(picked, table, |sum: &mut T, term| *sum = sum.plus(signed(term)));
        // Only `f32` has other summations, and they need not be compiled for the rest.
        if const { !matches!(T::DTYPE, DType::F32) } {
            return plainly(table);
        }
        match Summation::of::<T>(count, extent, || batches().any(|rows| Summation::may_be_crowded(rows, count))) {
            Summation::Plain => plainly(table),
            Summation::Wide => {
                in_f64(table, |sums| self.scatter(picked, sums, |sum, term| *sum += signed(term).to_f64()))
            }
            Summation::Mixed => {
                parallel(
                    table.chunks_mut(extent * width).zip(picked.chunks(count * width)).enumerate(),
                    |(block, pair)| {
                        let terms = self.positions_of(block).iter().copied().zip(pair.1.chunks_exact(width));
                        add_with_long_sums(terms.map(|(row, values)| (row, values, signed(T::ONE))), width, pair.0);
                    },
                );
            }
        }
    }

    /// Sets every row that is picked to one value.
    #[inline(never)]
    pub(crate) fn fill<T: Element>(&self, table: &mut [T], value: T) {
        for (block, table) in table.chunks_exact_mut((self.extent * self.width).max(1)).enumerate() {
            let rows = self.positions_of(block).iter().filter_map(|&position| usize::try_from(position).ok());
            rows.for_each(|row| table[row * self.width..][..self.width].fill(value));
        }
    }
}

/// The rows that are asked of memory together.
const ROWS_AHEAD: usize = 32;

fn read_rows<T: Copy + Default>(table: &[T], positions: &[i64], width: usize, picked: &mut [T]) {
    if width == 1 {
        let read = |position: i64| table.get(position as usize).copied().unwrap_or_default();
        return picked.iter_mut().zip(positions).for_each(|(slot, &position)| *slot = read(position));
    }
    let source = |&position: &i64| usize::try_from(position).ok().map(|position| &table[position * width..][..width]);
    for (picked, positions) in picked.chunks_mut(ROWS_AHEAD * width).zip(positions.chunks(ROWS_AHEAD)) {
        // In so short a loop the cache misses of a large table overlap, as those of the copies would not.
        positions.iter().filter_map(source).for_each(|row| _ = std::hint::black_box(row[0]));
        for (row, position) in picked.chunks_exact_mut(width).zip(positions) {
            match source(position) {
                Some(source) => row.copy_from_slice(source),
                None => row.fill(T::default()),
            }
        }
    }
}

/// `table` holds some rows from the `first`, and all if they have one element.
fn write_rows<T, U: Copy>(
    picked: &[U],
    positions: &[i64],
    width: usize,
    (first, table): (usize, &mut [T]),
    put: &impl Fn(&mut T, U),
) {
    if width == 1 {
        for (&value, &position) in picked.iter().zip(positions) {
            if let Some(slot) = table.get_mut(position as usize) {
                put(slot, value);
            }
        }
        return;
    }
    let rows = table.len() / width;
    for (row, &position) in picked.chunks_exact(width).zip(positions) {
        let at = (position as usize).wrapping_sub(first);
        if at < rows {
            table[at * width..].iter_mut().zip(row).for_each(|(slot, &value)| put(slot, value));
        }
    }
}
