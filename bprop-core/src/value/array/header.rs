//! The shared part of an array. Its memory is reused as that of the elements is, so a steady step allocates neither.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use super::Inner;
use crate::value::buffer::with_spares;

/// The most headers that a thread keeps.
const MOST_SPARES: usize = 512;

#[derive(Clone)]
pub(super) struct Header(ManuallyDrop<Arc<Inner>>);

/// The memory of a header, which nothing else holds.
pub(in crate::value) struct Spare(Arc<MaybeUninit<Inner>>);

impl Header {
    /// # Safety
    /// `fill` writes a whole value to the place that it gets.
    #[inline(always)]
    pub(super) unsafe fn filled(fill: impl FnOnce(*mut Inner)) -> Self {
        let memory = spare().0;
        fill(Arc::as_ptr(&memory).cast_mut().cast());
        // SAFETY: the caller's promise.
        Self(ManuallyDrop::new(unsafe { memory.assume_init() }))
    }

    /// Whether nothing else holds it, not even a witness.
    #[inline]
    pub(super) fn is_only(&self) -> bool {
        // What other threads did before they let go comes before what follows. No witness becomes a handle again.
        let settled = |count: usize| (count, fence(Acquire)).0;
        settled(Arc::strong_count(self)) == 1 && settled(Arc::weak_count(self)) == 0
    }
}

#[inline(never)]
fn spare() -> Spare {
    with_spares(Vec::pop).flatten().unwrap_or_else(|| Spare(Arc::new_uninit()))
}

impl Drop for Header {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the field is never used again.
        let (is_only, shared) = (self.is_only(), unsafe { ManuallyDrop::take(&mut self.0) });
        if is_only {
            let place = Arc::into_raw(shared).cast_mut();
            // SAFETY: nothing else can reach the value, and its memory has the same layout without it.
            let spare = unsafe { (place.drop_in_place(), Spare(Arc::from_raw(place.cast()))).1 };
            with_spares(|spares| (spares.len() < MOST_SPARES).then(|| spares.push(spare)));
        }
    }
}

impl Deref for Header {
    type Target = Arc<Inner>;

    #[inline]
    fn deref(&self) -> &Arc<Inner> {
        &self.0
    }
}

impl DerefMut for Header {
    fn deref_mut(&mut self) -> &mut Arc<Inner> {
        &mut self.0
    }
}
