//! The members of a fused group that have one value for each row, such as the mean in a normalisation.
//!
//! A sum over the last axes is complete as soon as its row is, so a group whose tiles are whole rows can go on with it.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;

use super::Call;
use super::sum::sum_rows;
use crate::cpu::vectorize;
use crate::primitive::{Bound, MAX_OPERANDS, TileLoop};
use crate::value::with_bits;
use crate::{DType, Shape};

/// The tiles of longer rows would not stay in cache.
const LONGEST_ROW: usize = 8192;

/// The shape of a call's result, if that is a sum over the last axes which keeps them.
pub(super) fn summed_rows(call: &Call) -> Option<&Shape> {
    let (Bound::Sum(kept, _), [whole, ..], [result]) = (&call.bound, &call.inputs[..], &call.outputs[..]) else {
        return None;
    };
    let is_last_axes = kept.iter().zip(whole.shape.iter()).skip_while(|(a, b)| a == b).all(|(&extent, _)| extent == 1);
    let length = whole.size().checked_div(kept.size())?;
    (is_last_axes && result.shape == *kept && (2..=LONGEST_ROW).contains(&length)).then_some(kept)
}

/// The shape with one element for each row of a row-wise call, if its rows suit a group.
pub(super) fn mapped_rows(call: &Call) -> Option<&Shape> {
    let Bound::Rows(_, rows) = &call.bound else { return None };
    (2..=LONGEST_ROW).contains(call.outputs[0].shape.last()?).then_some(rows)
}

/// What a member does to each row. Its slots are those of its operands and then of its result.
pub(super) enum RowWork {
    /// An element-wise call among values that have one element a row.
    Map(Arc<dyn TileLoop>),
    /// A sum over a divisor.
    Sum(DType, f64),
    /// Repeats one element along its row.
    Spread(DType),
    /// Takes one element from a row of equal ones.
    Pick(DType),
}

impl RowWork {
    /// # Safety
    /// The tiles hold `rows` elements, or that many rows of `length`, as the work says. The result's overlaps no other.
    pub(super) unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], rows: usize, length: usize) {
        let (from, to) = (table[slots[0] as usize], table[slots[1] as usize]);
        // SAFETY: the caller's promise.
        unsafe {
            match *self {
                Self::Map(ref tiles) => tiles.run(table, slots, rows),
                Self::Sum(dtype, divisor) => sum_rows(dtype, from, to, rows, length, divisor),
                Self::Spread(dtype) => with_bits!(dtype, T => spread::<T>(from.cast(), to.cast(), rows, length)),
                Self::Pick(dtype) => with_bits!(dtype, T => {
                    (0..rows).for_each(|row| to.cast::<T>().add(row).write(from.cast::<T>().add(row * length).read()))
                }),
            }
        }
    }
}

/// # Safety
/// `from` holds `rows` elements, and `to` has room for as many rows of `length`.
unsafe fn spread<T: Copy>(from: *const T, to: *mut MaybeUninit<T>, rows: usize, length: usize) {
    // SAFETY: the caller's promise.
    let (from, to) = unsafe { (slice::from_raw_parts(from, rows), slice::from_raw_parts_mut(to, rows * length)) };
    vectorize(
        #[inline(always)]
        || {
            for (row, &value) in to.chunks_exact_mut(length).zip(from) {
                row.iter_mut().for_each(|slot| _ = slot.write(value));
            }
        },
    );
}
