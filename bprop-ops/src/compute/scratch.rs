//! Working memory for kernels. Running out of it is an error, where `vec!` and `collect` would abort the process.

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
        release_memory();
        items.try_reserve(more).map_err(|_| no_memory(items.len().saturating_add(more), size_of::<T>()))?;
    }
    Ok(())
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

/// Lends `body` a buffer of `len` stale values that starts on a cache line, or [fails](OrFail).
pub(crate) fn with_scratch<T: Real, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    body(&mut stale(len))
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

/// Makes a library's allocation of `bytes`, with a second attempt as in [`reserve`].
pub(crate) fn allocated<R, E>(bytes: usize, mut allocate: impl FnMut() -> Result<R, E>) -> Result<R> {
    allocate().or_else(|_| {
        release_memory();
        allocate().map_err(|_| no_memory(bytes, 1))
    })
}
