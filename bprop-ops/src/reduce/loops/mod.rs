//! The loops that run along one axis of a row-major slice.
//!
//! They see a tensor as a list of slabs, each with `extent` rows of `inner` elements. With `inner` 1 they run along
//! the slab, and otherwise across whole rows at once, so that memory is read in order on every axis.

mod fold;
mod scan;
mod search;
mod sort;

pub(super) use fold::fold_axes;
pub(super) use scan::Scan;
pub(super) use search::first_extremes;
pub(crate) use sort::rank;
pub(super) use sort::sort_axis;

use bprop::kernel::vectorize;

use crate::prelude::*;

/// Elements that repay a task for another thread.
pub(super) const PIECE: usize = 1 << 15;
/// Independent accumulators along a slab, enough to fill the widest vectors.
const LANES: usize = 32;

/// [`vectorize`] if `T` is a float. Loops over other elements are too rare to repay compiling three times.
#[inline(always)]
fn vectorize_floats<T: Element>(body: impl FnOnce()) {
    if const { matches!(T::DTYPE, DType::F32 | DType::F64) } { vectorize(body) } else { body() }
}

/// Which end of the order is looked for. NaN lies beyond both.
pub(super) trait End {
    /// Whether `a` is nearer to this end than `b` is, which is false if either is NaN.
    fn precedes<T: Number>(a: T, b: T) -> bool;

    /// The value at the other end.
    fn farthest<T: Number>() -> T;

    /// Whether `new` displaces an earlier `best`.
    #[inline(always)]
    fn beats<T: Number>(new: T, best: T) -> bool {
        Self::precedes(new, best) | (new.is_nan() & !best.is_nan())
    }

    /// The one that is nearer to this end.
    #[inline(always)]
    fn pick<T: Number>(a: T, b: T) -> T {
        if Self::precedes(b, a) | b.is_nan() { b } else { a }
    }
}

pub(super) struct Largest;
pub(super) struct Smallest;

impl End for Largest {
    #[inline(always)]
    fn precedes<T: Number>(a: T, b: T) -> bool {
        a > b
    }

    fn farthest<T: Number>() -> T {
        T::of(f64::NEG_INFINITY)
    }
}

impl End for Smallest {
    #[inline(always)]
    fn precedes<T: Number>(a: T, b: T) -> bool {
        a < b
    }

    fn farthest<T: Number>() -> T {
        T::of(f64::INFINITY)
    }
}
