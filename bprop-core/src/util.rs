//! Hashes, ids, locks and clean-up, which every layer needs.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

#[inline]
pub(crate) fn hash_of(key: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    key.hash(&mut hasher);
    hasher.finish()
}

/// A number that no other call returns.
#[inline]
pub(crate) fn fresh_id() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs a function when it is dropped, also by a panic.
pub(crate) struct OnExit<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnExit<F> {
    #[inline]
    fn drop(&mut self) {
        self.0();
    }
}

/// The items at whose positions `mask` is true.
pub(crate) fn chosen<T>(items: impl IntoIterator<Item = T>, mask: &[bool]) -> Vec<T> {
    items.into_iter().zip(mask).filter(|(_, is_chosen)| **is_chosen).map(|(item, _)| item).collect()
}
