//! Working memory from the pool that tensors have theirs from, so that a steady step allocates none.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Buffer, Real, Storable};
use crate::Result;

/// Elements for a kernel to work in. They start on a cache line, and the thread that drops them keeps their memory.
///
/// ```
/// # use bprop::v2::kernel::Scratch;
/// let mut totals = Scratch::filled(0.0f32, 3)?;
/// totals[1] += 2.0;
/// assert_eq!(*totals, [0.0, 2.0, 0.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub struct Scratch<T> {
    buffer: Buffer,
    len: usize,
    elements: PhantomData<T>,
}

#[inline(never)]
fn room(len: usize, width: usize) -> Result<Buffer> {
    Buffer::new(len.saturating_mul(width))
}

impl<T: Storable> Scratch<T> {
    /// `len` copies of `value`. Running out of memory is an error.
    #[inline(never)]
    pub fn filled(value: T, len: usize) -> Result<Self> {
        let buffer = room(len, size_of::<T>())?;
        // SAFETY: the buffer has room for them, and is aligned for any element.
        (0..len).for_each(|at| unsafe { buffer.data().cast::<T>().add(at).write(value) });
        Ok(Self { buffer, len, elements: PhantomData })
    }
}

impl<T: Real> Scratch<T> {
    /// `len` floats of arbitrary values. Running out of memory is an error.
    #[inline]
    pub fn stale(len: usize) -> Result<Self> {
        Ok(Self { buffer: room(len, size_of::<T>())?, len, elements: PhantomData })
    }
}

impl<T> Deref for Scratch<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements were written, or are floats, which any bits make.
        unsafe { std::slice::from_raw_parts(self.buffer.data().cast(), self.len) }
    }
}

impl<T> DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and the buffer has no other owner.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.data().cast(), self.len) }
    }
}

/// A box in the pool's memory.
pub(super) struct PoolBox<T>(Buffer, PhantomData<T>);

impl<T> PoolBox<T> {
    pub(super) fn new(value: T) -> Result<Self> {
        const { assert!(align_of::<T>() <= align_of::<u128>()) };
        let buffer = room(1, size_of::<T>())?;
        // SAFETY: the buffer has the room and the alignment.
        unsafe { buffer.data().cast::<T>().write(value) };
        Ok(Self(buffer, PhantomData))
    }
}

impl<T> Deref for PoolBox<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `new` wrote it.
        unsafe { &*self.0.data().cast() }
    }
}

impl<T> Drop for PoolBox<T> {
    fn drop(&mut self) {
        let place = self.0.data().cast::<T>();
        // SAFETY: the value is never used again. The pool's bytes must be initialised, which padding is not.
        unsafe {
            place.drop_in_place();
            place.write_bytes(0, 1);
        }
    }
}
