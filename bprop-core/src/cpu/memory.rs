//! Hints for data that does not fit in the caches.

pub(crate) const LINE: usize = 64;

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Copies past the caches, which spares reading the target first. [`finish_streams`] must follow on this thread.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline]
pub(crate) unsafe fn stream(source: *const u8, target: *mut u8, bytes: usize) {
    #[allow(unused_mut, reason = "only x86-64 streams")]
    let mut done = 0;
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    if target.addr().is_multiple_of(16) {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
        while done + LINE <= bytes {
            for at in [0, 16, 32, 48].map(|part| done + part) {
                // SAFETY: the caller's promise, and the target is aligned.
                unsafe { _mm_stream_si128(target.add(at).cast(), _mm_loadu_si128(source.add(at).cast())) };
            }
            done += LINE;
        }
    }
    // SAFETY: the caller's promise.
    unsafe { source.add(done).copy_to_nonoverlapping(target.add(done), bytes - done) };
}

/// Orders this thread's streamed stores before all that it does next.
#[inline]
pub(crate) fn finish_streams() {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: every x86-64 processor has this instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
