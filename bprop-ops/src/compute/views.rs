//! Views parts of a slice as matrices, and a tensor as a slice.

use std::borrow::Cow;
use std::marker::PhantomData;

use bprop_core::{Element, Result, Tensor};
use ndarray::{ArrayView2, ArrayViewMut2, IxDyn, ShapeBuilder};

/// The elements in row-major order, which are copied only if they do not lie so.
#[inline(never)]
pub(crate) fn elements<T: Element>(x: &Tensor) -> Result<Cow<'_, [T]>> {
    x.as_ndarray::<T, IxDyn>()?.to_slice().map_or_else(|| x.to_vec().map(Cow::Owned), |all| Ok(all.into()))
}

/// The matrix at the start of `slice`, which is not empty, and whose rows are contiguous and start `pitch` apart.
#[inline(always)]
pub(crate) fn matrix<T>(slice: &[T], shape: (usize, usize), pitch: usize) -> ArrayView2<'_, T> {
    assert_fits(slice.len(), shape, pitch);
    // SAFETY: the rows are within the slice.
    unsafe { ArrayView2::from_shape_ptr(shape.strides((pitch, 1)), slice.as_ptr()) }
}

/// The mutable form of [`matrix`].
#[inline(always)]
pub(crate) fn matrix_mut<T>(slice: &mut [T], shape: (usize, usize), pitch: usize) -> ArrayViewMut2<'_, T> {
    // SAFETY: this is the only view of the slice.
    unsafe { Disjoint::new(slice).matrix(0, shape, pitch) }
}

/// Checks that the rows are apart and within `len` elements, much more quickly than `ndarray` would.
#[inline(always)]
fn assert_fits(len: usize, (rows, columns): (usize, usize), pitch: usize) {
    assert!(rows > 0 && columns <= pitch && (rows - 1).strict_mul(pitch).strict_add(columns) <= len);
}

/// A mutable slice that several threads borrow parts of. Bounds are checked, and overlap is not.
pub(super) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element is used by one thread at a time, which the callers of `matrix` promise.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub(super) fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// The first of `len` elements, of which the caller may own only some.
    #[inline(always)]
    pub(super) fn address(&self, offset: usize, len: usize) -> *mut T {
        assert!(offset.strict_add(len) <= self.len);
        self.start.wrapping_add(offset)
    }

    /// # Safety
    /// Nothing else may use these elements while the slice lives.
    #[inline(always)]
    pub(super) unsafe fn slice(&self, offset: usize, len: usize) -> &'a mut [T] {
        // SAFETY: they are in bounds, and the caller has them to itself.
        unsafe { std::slice::from_raw_parts_mut(self.address(offset, len), len) }
    }

    /// A matrix that is not empty, whose rows are contiguous and start `pitch` apart, the first at `offset`.
    ///
    /// # Safety
    /// Nothing else may use these elements while the view lives.
    #[inline(always)]
    pub(super) unsafe fn matrix(&self, offset: usize, shape: (usize, usize), pitch: usize) -> ArrayViewMut2<'a, T> {
        assert_fits(self.len.strict_sub(offset), shape, pitch);
        // SAFETY: the rows are in bounds and apart, and the caller has them to itself.
        unsafe { ArrayViewMut2::from_shape_ptr(shape.strides((pitch, 1)), self.start.add(offset)) }
    }
}

/// Starts to load elements that will be read soon, where the processor would not foresee that.
#[inline(always)]
pub(crate) fn fetch_ahead<T>(elements: &[T]) {
    (0..size_of_val(elements)).step_by(64).for_each(|offset| prefetch(elements.as_ptr().wrapping_byte_add(offset)));
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast())
    }
}
