//! Working memory that each thread reuses, since a fresh allocation pays for its page faults.

use std::cell::RefCell;

use bprop_core::Real;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A buffer of more bytes than this is freed after use.
const LARGEST_KEPT: usize = 16 << 20;

thread_local! {
    /// A stack, so that calls can nest.
    static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `body` a buffer of `len` stale values that starts on a cache line.
pub(super) fn with_scratch<T: Real, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    let bytes = len.strict_mul(size_of::<T>());
    let lines = bytes.div_ceil(size_of::<CacheLine>());
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if buffer.len() < lines {
        buffer = vec![CacheLine([0; 64]); lines];
    }
    // SAFETY: the buffer is long enough, aligned and initialised, and any bits make a float.
    let result = body(unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) });
    if bytes <= LARGEST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}
