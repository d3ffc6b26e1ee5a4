//! A bounded cache that is searched without building a key.

use std::hash::{Hash, Hasher};

use hashbrown::HashTable;
use rustc_hash::FxHasher;

/// Keeps two generations of entries. When the young one is full, the old one is dropped, so that what was not used
/// for a whole generation leaves.
pub(crate) struct Cache<T> {
    young: HashTable<(u64, T)>,
    old: HashTable<(u64, T)>,
    generation: usize,
}

impl<T: Clone> Cache<T> {
    /// A cache of at most `capacity` entries.
    pub(crate) const fn new(capacity: usize) -> Self {
        Self { young: HashTable::new(), old: HashTable::new(), generation: capacity / 2 }
    }

    #[inline]
    pub(crate) fn get(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<T> {
        let is_it = |entry: &(u64, T)| entry.0 == hash && matches(&entry.1);
        if let Some((_, found)) = self.young.find(hash, is_it) {
            return Some(found.clone());
        }
        let ((_, found), _) = self.old.find_entry(hash, is_it).ok()?.remove();
        self.insert(hash, found.clone());
        Some(found)
    }

    pub(crate) fn insert(&mut self, hash: u64, entry: T) {
        if self.young.len() >= self.generation {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert_unique(hash, (hash, entry), |entry| entry.0);
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_what_is_used() {
        let mut cache = Cache::new(8);
        cache.insert(hash_of(0), 0);
        for key in 1..100 {
            cache.insert(hash_of(key), key);
            assert_eq!(cache.get(hash_of(0), |&found| found == 0), Some(0));
            assert!(cache.young.len() + cache.old.len() <= 8);
        }
        assert_eq!(cache.get(hash_of(1), |&found| found == 1), None);
    }
}
