//! Views parts of a slice as matrices.

use std::marker::PhantomData;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

/// The matrix at the start of `slice`, whose rows are contiguous and start `pitch` apart.
pub(super) fn matrix<T>(slice: &[T], shape: (usize, usize), pitch: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape(shape.strides((pitch, 1)), slice).expect("the matrix lies within the slice")
}

/// The mutable form of [`matrix`].
pub(super) fn matrix_mut<T>(slice: &mut [T], shape: (usize, usize), pitch: usize) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape(shape.strides((pitch, 1)), slice).expect("the matrix lies within the slice")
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

    /// A matrix that is not empty, whose rows are contiguous and start `pitch` apart, the first at `offset`.
    ///
    /// # Safety
    /// Nothing else may use these elements while the view lives.
    #[inline(always)]
    pub(super) unsafe fn matrix(&self, offset: usize, shape: (usize, usize), pitch: usize) -> ArrayViewMut2<'a, T> {
        assert!(shape.0 > 0 && shape.1 <= pitch && offset + (shape.0 - 1) * pitch + shape.1 <= self.len);
        // SAFETY: the rows are in bounds and apart, and the caller has them to itself.
        unsafe { ArrayViewMut2::from_shape_ptr(shape.strides((pitch, 1)), self.start.add(offset)) }
    }
}
