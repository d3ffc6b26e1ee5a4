//! Working memory for kernels. Running out of it is an error, where `vec!` and `collect` would abort the process.

use std::cell::RefCell;
use std::panic::resume_unwind;

use bprop_core::kernel::Scratch;
use bprop_core::{Error, Real, Result, Storable, error, release_memory};

/// `Vec::with_capacity`.
#[inline(never)]
pub(crate) fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    reserve(&mut items, capacity)?;
    Ok(items)
}

/// `vec![value; len]`.
#[inline(never)]
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = reserved(len)?;
    items.resize(len, value);
    Ok(items)
}

/// `items.collect()`.
pub(crate) fn collected<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let items = items.into_iter();
    let mut all = reserved(items.size_hint().0)?;
    if items.size_hint().1 == Some(items.size_hint().0) {
        all.extend(items);
    } else {
        for item in items {
            reserve(&mut all, 1)?;
            all.push(item);
        }
    }
    Ok(all)
}

/// `items.reserve(more)`.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    if items.capacity() - items.len() >= more { Ok(()) } else { grow(items, more) }
}

#[inline(never)]
fn grow<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    if items.try_reserve(more).is_err() {
        release_spare_memory();
        items.try_reserve(more).map_err(|_| no_memory(items.len().saturating_add(more), size_of::<T>()))?;
    }
    Ok(())
}

#[cold]
fn release_spare_memory() {
    SPARE.take();
    release_memory();
}

#[cold]
fn no_memory(count: usize, size: usize) -> Error {
    error!(General, "no memory for {} bytes", count.saturating_mul(size))
        .with_source(std::io::Error::from(std::io::ErrorKind::OutOfMemory))
}

/// Stands for `?` in a task of `parallel`, or in a loop that returns no `Result`.
pub(crate) trait OrFail<T> {
    /// The value, or else unwinds, printing nothing, to the engine, which makes this the error of the kernel's call.
    fn or_fail(self) -> T;
}

impl<T> OrFail<T> for Result<T> {
    #[inline]
    fn or_fail(self) -> T {
        self.unwrap_or_else(|error| fail(error))
    }
}

#[cold]
fn fail(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// [`Scratch::stale`], which [fails](OrFail).
#[inline(never)]
pub(crate) fn stale<T: Real>(len: usize) -> Scratch<T> {
    Scratch::stale(len).or_fail()
}

/// [`Scratch::filled`], which [fails](OrFail).
#[inline(never)]
pub(crate) fn scratch<T: Storable>(value: T, len: usize) -> Scratch<T> {
    Scratch::filled(value, len).or_fail()
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A buffer of more bytes than this is freed after use.
const LARGEST_KEPT: usize = 16 << 20;

thread_local! {
    /// Unlike the pool's, one buffer serves every length, and so stays in the cache. A stack, so that calls can nest.
    static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `body` a buffer of `len` stale values that starts on a cache line, or [fails](OrFail).
pub(crate) fn with_scratch<T: Real, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut buffer = spare_buffer(bytes);
    // SAFETY: the buffer is long enough, aligned and initialised, and any bits make a float.
    let result = body(unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) });
    keep_spare(buffer, bytes);
    result
}

#[inline(never)]
fn keep_spare(buffer: Vec<CacheLine>, bytes: usize) {
    if bytes <= LARGEST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
}

#[inline(never)]
fn spare_buffer(bytes: usize) -> Vec<CacheLine> {
    let lines = bytes.div_ceil(size_of::<CacheLine>());
    let spare = SPARE.with_borrow_mut(Vec::pop).filter(|buffer| buffer.len() >= lines);
    spare.unwrap_or_else(|| filled(CacheLine([0; 64]), lines).or_fail())
}

/// Makes a library's allocation of `bytes`, with a second attempt as in [`reserve`].
pub(crate) fn allocated<R, E>(bytes: usize, mut allocate: impl FnMut() -> Result<R, E>) -> Result<R> {
    allocate().or_else(|_| {
        release_spare_memory();
        allocate().map_err(|_| no_memory(bytes, 1))
    })
}
