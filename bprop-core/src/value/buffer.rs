//! Aligned memory, reused so that a steady loop pays for no page faults.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::io;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::array::header::Spare;
use crate::{Error, Result, error};

const ALIGNMENT: usize = 64;
const SMALLEST: usize = 64;
const LARGEST: usize = isize::MAX as usize / 2;
/// Size classes between one power of two and the next.
const STEPS: usize = 4;
/// What a thread may keep beyond its share of the peak.
const SLACK: usize = 4 << 20;

/// Initialised bytes with arbitrary contents, which return to the dropping thread's pool.
pub(crate) struct Buffer(ManuallyDrop<Allocation>);

impl Buffer {
    #[inline]
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        if bytes > LARGEST {
            return Err(no_memory(bytes));
        }
        let class = class_of(bytes);
        let reused = POOL.try_with(|pool| pool.borrow_mut().take(class)).ok().flatten();
        let block = reused.or_else(|| Allocation::new(class)).ok_or_else(|| no_memory(bytes))?;
        Ok(Self(ManuallyDrop::new(block)))
    }

    #[inline]
    pub(crate) fn data(&self) -> *mut u8 {
        self.0.start.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the block is never used again.
        let block = unsafe { ManuallyDrop::take(&mut self.0) };
        // During thread exit the pool is gone, and the block is freed with the closure.
        let _ = POOL.try_with(|pool| pool.borrow_mut().put(block));
    }
}

/// Lends the headers that this thread keeps, unless it is ending.
#[inline(always)]
pub(super) fn with_spares<R>(body: impl FnOnce(&mut Vec<Spare>) -> R) -> Option<R> {
    POOL.try_with(|pool| body(&mut pool.borrow_mut().spares)).ok()
}

/// Frees the buffers that this thread keeps for reuse.
pub fn release_memory() {
    _ = POOL.try_with(|pool| {
        let live = pool.borrow().live;
        pool.replace(FreeLists { live, peak: live, ..FreeLists::EMPTY })
    });
}

/// `Vec::with_capacity`, but out of memory is an error.
pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    if items.try_reserve_exact(capacity).is_err() {
        release_memory();
        items.try_reserve_exact(capacity).map_err(|_| no_memory(capacity.saturating_mul(size_of::<T>())))?;
    }
    Ok(items)
}

#[cold]
fn no_memory(bytes: usize) -> Error {
    error!(General, "no memory for {bytes} bytes").with_source(io::Error::from(io::ErrorKind::OutOfMemory))
}

fn class_of(bytes: usize) -> usize {
    let last = bytes.max(SMALLEST) - 1;
    let power = last.ilog2() as usize - STEPS.ilog2() as usize;
    power * STEPS + (last >> power) - STEPS
}

fn capacity_of(class: usize) -> usize {
    (class % STEPS + STEPS + 1) << (class / STEPS)
}

struct Allocation {
    start: NonNull<u8>,
    class: usize,
}

// SAFETY: a block owns its bytes, like a `Vec<u8>`.
unsafe impl Send for Allocation {}
// SAFETY: a shared block offers only its address.
unsafe impl Sync for Allocation {}

impl Allocation {
    // Aligning by hand lets the allocator hand out untouched zero pages.
    fn layout(class: usize) -> Option<Layout> {
        Layout::array::<u8>(capacity_of(class) + ALIGNMENT).ok()
    }

    #[cold]
    fn new(class: usize) -> Option<Self> {
        let layout = Self::layout(class)?;
        // SAFETY: the layout is never empty.
        let allocate = || NonNull::new(unsafe { alloc_zeroed(layout) });
        let Some(start) = allocate().or_else(|| (release_memory(), allocate()).1) else {
            _ = POOL.try_with(|pool| pool.borrow_mut().cancel(class));
            return None;
        };
        prefer_huge_pages(start, layout.size());
        Some(Self { start, class })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.class) {
            // SAFETY: `new` allocated `start` with this layout.
            unsafe { dealloc(self.start.as_ptr(), layout) };
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn prefer_huge_pages(start: NonNull<u8>, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies inside the allocation, and the advice changes none of its contents.
        unsafe { libc::madvise(start.as_ptr().add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn prefer_huge_pages(_: NonNull<u8>, _: usize) {}

thread_local!(static POOL: RefCell<FreeLists> = const { RefCell::new(FreeLists::EMPTY) });

/// Free blocks by size class. Free and live bytes together stay within half as much again as the peak of live bytes.
struct FreeLists {
    free: Vec<Vec<Allocation>>,
    spares: Vec<Spare>,
    kept: usize,
    live: usize,
    peak: usize,
}

impl FreeLists {
    const EMPTY: Self = Self { free: Vec::new(), spares: Vec::new(), kept: 0, live: 0, peak: 0 };

    #[inline]
    fn take(&mut self, class: usize) -> Option<Allocation> {
        let block = self.free.iter_mut().skip(class).take(STEPS + 1).find_map(Vec::pop);
        let bytes = capacity_of(block.as_ref().map_or(class, |block| block.class));
        self.live = self.live.saturating_add(bytes);
        self.peak = self.peak.max(self.live);
        match block {
            Some(_) => self.kept -= bytes,
            None => self.trim(),
        }
        block
    }

    /// Undoes a `take` for which there was no memory, after the free blocks were released.
    fn cancel(&mut self, class: usize) {
        self.live = self.live.saturating_sub(capacity_of(class));
        self.peak = self.live;
    }

    #[inline]
    fn put(&mut self, block: Allocation) {
        let bytes = capacity_of(block.class);
        self.live = self.live.saturating_sub(bytes);
        if self.kept + bytes <= self.allowance() {
            if self.free.len() <= block.class {
                self.free.resize_with(block.class + 1, Vec::new);
            }
            self.kept += bytes;
            self.free[block.class].push(block);
        }
    }

    fn allowance(&self) -> usize {
        (self.peak - self.live).saturating_add(self.peak / 2 + SLACK)
    }

    #[cold]
    fn trim(&mut self) {
        while self.kept > self.allowance()
            && let Some(largest) = self.free.iter_mut().rev().find_map(Vec::pop)
        {
            self.kept -= capacity_of(largest.class);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_sizes_with_little_waste() {
        for bytes in (0..5000).chain([1 << 20, (1 << 20) + 1, 123_456_789]) {
            let capacity = capacity_of(class_of(bytes));
            assert!(capacity >= bytes && capacity <= SMALLEST.max(bytes + bytes / STEPS), "{bytes}: {capacity}");
        }
    }

    #[test]
    fn a_dropped_buffer_is_reused() {
        let first = Buffer::new(100_000).unwrap().data();
        assert_eq!(first.addr() % ALIGNMENT, 0);
        assert_eq!(Buffer::new(99_000).unwrap().data(), first);
    }

    #[test]
    fn a_refused_size_leaves_no_trace() {
        for bytes in [LARGEST, LARGEST + 1, usize::MAX] {
            assert!(Buffer::new(bytes).is_err());
            assert_eq!(POOL.with_borrow(FreeLists::allowance), SLACK);
        }
    }

    #[test]
    fn ever_larger_sizes_do_not_pile_up() {
        for megabytes in 1..=64 {
            drop(Buffer::new(megabytes << 20).unwrap());
        }
        assert!(POOL.with_borrow(|pool| pool.kept) <= (96 << 20) + SLACK);
    }
}
