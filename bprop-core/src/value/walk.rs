//! Visits strided memory in row-major order, in blocks large enough for tight loops.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::{DType, Shape, with_bits};

/// A rectangle of elements that are consecutive in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Patch {
    /// The number of elements visited before this patch.
    pub(crate) done: usize,
    pub(crate) offset: isize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

/// A shape with strides, with neighbouring axes merged where the memory allows.
#[derive(Clone)]
pub(crate) struct Walk {
    /// Extents and strides, innermost first; at least two.
    axes: SmallVec<[(usize, isize); 4]>,
}

impl Walk {
    /// Walks `domain` over memory of the given shape and strides, broadcast to it.
    pub(crate) fn new(domain: &Shape, shape: &[usize], strides: &[isize]) -> Self {
        let mut own = shape.iter().zip(strides).rev().map(|(&extent, &stride)| if extent == 1 { 0 } else { stride });
        let mut axes = SmallVec::<[(usize, isize); 4]>::new();
        for &extent in domain.iter().rev() {
            let stride = own.next().unwrap_or(0);
            match axes.last_mut() {
                _ if extent == 1 => {}
                Some((inner, step)) if *step * *inner as isize == stride => *inner *= extent,
                _ => axes.push((extent, stride)),
            }
        }
        while axes.len() < 2 {
            axes.push((1, 0));
        }
        Self { axes }
    }

    /// Walks `count` elements that lie `stride` apart.
    #[inline]
    pub(crate) fn evenly(count: usize, stride: isize) -> Self {
        Self { axes: SmallVec::from_buf_and_len([(count, stride), (1, 0), (1, 0), (1, 0)], 2) }
    }

    /// Extents and strides, innermost first.
    pub(super) fn axes(&self) -> &[(usize, isize)] {
        &self.axes
    }

    pub(crate) fn column_stride(&self) -> isize {
        self.axes[0].1
    }

    pub(crate) fn row_stride(&self) -> isize {
        self.axes[1].1
    }

    /// The number of elements after which the walk repeats itself.
    pub(crate) fn period(&self) -> usize {
        let moving = self.axes.iter().rposition(|&(_, stride)| stride != 0).map_or(0, |last| last + 1);
        self.axes[..moving].iter().map(|&(extent, _)| extent).product()
    }

    /// The first patch of the `count` elements from position `start`.
    #[inline]
    fn patch(&self, start: usize, count: usize) -> Patch {
        let (mut rest, mut offset, mut inner) = (start, 0, [0; 2]);
        for (axis, &(extent, stride)) in self.axes.iter().enumerate() {
            if rest == 0 {
                break;
            }
            let index = rest % extent;
            rest /= extent;
            offset += index as isize * stride;
            if axis < 2 {
                inner[axis] = index;
            }
        }
        let (width, height) = (self.axes[0].0, self.axes[1].0);
        if inner[0] > 0 || count < width {
            Patch { done: 0, offset, rows: 1, columns: count.min(width - inner[0]) }
        } else {
            Patch { done: 0, offset, rows: (count / width).min(height - inner[1]), columns: width }
        }
    }

    #[inline(always)]
    pub(crate) fn patches(&self, start: usize, count: usize) -> impl Iterator<Item = Patch> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let patch = Patch { done, ..(done < count).then(|| self.patch(start + done, count - done))? };
            done += patch.rows * patch.columns;
            Some(patch)
        })
    }

    /// Where the `count` elements from position `start` begin, if they are consecutive in memory.
    #[inline]
    pub(crate) fn consecutive(&self, start: usize, count: usize) -> Option<isize> {
        (self.column_stride() == 1 && count <= self.axes[0].0)
            .then(|| self.patch(start, count))
            .filter(|patch| patch.columns == count)
            .map(|patch| patch.offset)
    }

    /// Copies the `count` elements from position `start` to `target`.
    ///
    /// # Safety
    /// `source` holds the elements of `dtype` that this walk describes, and `target` has room apart from them.
    pub(crate) unsafe fn gather(&self, dtype: DType, source: *const u8, start: usize, count: usize, target: *mut u8) {
        // SAFETY: the caller's promise, for an integer type of the elements' size.
        unsafe {
            with_bits!(dtype, T => {
                self.gather_as::<T>(source.cast(), start, std::slice::from_raw_parts_mut(target.cast(), count))
            })
        }
    }

    unsafe fn gather_as<T: Copy>(&self, source: *const T, start: usize, target: &mut [T]) {
        let (across, down) = (self.column_stride(), self.row_stride());
        crate::cpu::vectorize(
            #[inline(always)]
            || {
                for Patch { done, offset, rows, columns } in self.patches(start, target.len()) {
                    let target = &mut target[done..][..rows * columns];
                    // SAFETY: the rows and columns of a patch are among the walk's elements.
                    let at = |row: usize, column: usize| unsafe {
                        &*source.offset(offset + row as isize * down + column as isize * across)
                    };
                    if down == 1 && across.unsigned_abs() > 1 && rows >= 8 {
                        // SAFETY: as above.
                        unsafe { transpose(source.offset(offset), across, target, columns) };
                        continue;
                    }
                    for (row, line) in target.chunks_exact_mut(columns).enumerate() {
                        match across {
                            0 => line.fill(*at(row, 0)),
                            1 if columns >= 8 => {
                                // SAFETY: with a stride of 1 the row is a slice.
                                let first = unsafe { source.offset(offset + row as isize * down) };
                                // SAFETY: as above.
                                line.copy_from_slice(unsafe { std::slice::from_raw_parts(first, columns) });
                            }
                            _ => line.iter_mut().enumerate().for_each(|(column, slot)| *slot = *at(row, column)),
                        }
                    }
                }
            },
        );
    }
}

/// Copies through a small block, so that each cache line is read once and written once, however the rows lie.
///
/// # Safety
/// The source has a column for each of the target's, and they lie `across` apart.
#[inline(never)]
unsafe fn transpose<T: Copy>(source: *const T, across: isize, target: &mut [T], columns: usize) {
    const ROWS: usize = 64;
    const COLUMNS: usize = 32;
    let mut block = [[MaybeUninit::<T>::uninit(); ROWS]; COLUMNS];
    for (top, lines) in (0..).step_by(ROWS).zip(target.chunks_mut(ROWS * columns)) {
        let rows = lines.len() / columns;
        for left in (0..columns).step_by(COLUMNS) {
            for (column, held) in (left..columns).zip(&mut block) {
                // SAFETY: the caller's promise, for rows of the target.
                unsafe {
                    source.offset(top + column as isize * across).copy_to_nonoverlapping(held.as_mut_ptr().cast(), rows)
                };
            }
            for (row, line) in (0..ROWS).zip(lines.chunks_exact_mut(columns)) {
                // SAFETY: so many rows and columns of the block have just been filled.
                line[left..].iter_mut().zip(&block).for_each(|(slot, held)| *slot = unsafe { held[row].assume_init() });
            }
        }
    }
}
