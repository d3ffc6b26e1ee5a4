//! Hashes, ids, locks, lists and clean-up, which every layer needs.

use std::cmp::Ordering;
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
    items.into_iter().zip(mask).filter(|(_, is_chosen)| **is_chosen).map(|(item, _)| item).collect_cold()
}

/// `collect` for code that runs once for each signature. The library's compiles a dozen functions for every type of
/// iterator, and this one does so for every type of item.
pub(crate) trait CollectCold: Iterator + Sized {
    #[inline(always)]
    fn collect_cold<C: FromIterator<Self::Item>>(mut self) -> C {
        collected(&mut self)
    }
}

impl<I: Iterator> CollectCold for I {}

/// An iterator for which `dyn` compiles one function, where it compiles two for a closure and five for `Iterator`.
trait Supply<T> {
    fn supply(&mut self) -> Option<T>;
}

impl<I: Iterator> Supply<I::Item> for I {
    fn supply(&mut self) -> Option<I::Item> {
        self.next()
    }
}

#[inline(never)]
fn collected<T, C: FromIterator<T>>(items: &mut dyn Supply<T>) -> C {
    std::iter::from_fn(|| items.supply()).collect()
}

/// The slice's stable `sort_by_key`, through one copy of the library's sort for all types.
pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    for (at, other) in sorting_swaps(items.len(), &|a, b| key(&items[a]).cmp(&key(&items[b]))).into_iter().enumerate() {
        items.swap(at, other);
    }
}

/// For each position in turn, the one to exchange it with.
#[inline(never)]
fn sorting_swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&a, &b| compare(a, b));
    for at in 0..count {
        // An item that was before this position has been exchanged with a later one.
        while order[at] < at {
            order[at] = order[order[at]];
        }
    }
    order
}

#[test]
fn sorting_by_swaps_is_the_stable_sort() {
    let mut random = fastrand::Rng::with_seed(0);
    for count in 0..200 {
        let mut items: Vec<(u8, usize)> = (0..count).map(|at| (random.u8(..20), at)).collect();
        let mut expected = items.clone();
        expected.sort_by_key(|item| item.0);
        sort_by_key(&mut items, |item| item.0);
        assert_eq!(items, expected);
    }
}
