//! A bounded cache of what depends on the settings. It is searched without building a key.

use hashbrown::HashTable;

use crate::operand::context::stamp;
use crate::scope::Scope;
use crate::scope::epoch;
use crate::scope::retirements;

/// An entry is found only under the settings that it was made in, and leaves once those cannot return.
///
/// A full cache drops entries at random. Dropping the oldest would miss every time on a cycle one longer than it.
pub(crate) struct Cache<T> {
    entries: HashTable<Entry<T>>,
    /// The weight that may still be added.
    room: usize,
    /// The epoch of every entry, and the count of retired overrides when entries of those were last dropped.
    swept: (u64, u64),
    draws: u64,
}

struct Entry<T> {
    hash: u64,
    stamp: u64,
    scope: Scope,
    weight: usize,
    item: T,
}

/// What left a cache. It is dropped once the cache is free again, since that can run a user's code.
pub(crate) struct Evicted<T>(#[expect(dead_code, reason = "it only has to be dropped")] Vec<Entry<T>>);

impl<T: Clone> Cache<T> {
    /// A cache whose entries weigh at most `capacity` together.
    pub(crate) const fn new(capacity: usize) -> Self {
        Self { entries: HashTable::new(), room: capacity, swept: (0, 0), draws: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<T> {
        let stamp = stamp();
        let hash = hash ^ stamp;
        let found = self.entries.find(hash, |entry| entry.hash == hash && entry.stamp == stamp && matches(&entry.item));
        found.map(|entry| entry.item.clone())
    }

    /// Adds an item whose making began at `stamp`, unless the policy has changed since.
    pub(crate) fn insert(&mut self, hash: u64, stamp: u64, weight: usize, item: T) -> Evicted<T> {
        let (scope, now, mut evicted) = (Scope::current(), (epoch(), retirements()), Vec::new());
        let swept = std::mem::replace(&mut self.swept, now);
        if swept != now {
            evicted.extend(self.entries.extract_if(|entry| swept.0 != now.0 || entry.scope.is_retired()));
            self.room += evicted.iter().map(|entry| entry.weight).sum::<usize>();
        }
        while self.room < weight && !self.entries.is_empty() {
            self.draws += 1;
            let bucket = fastrand::Rng::with_seed(self.draws).usize(..self.entries.num_buckets());
            if let Ok(entry) = self.entries.get_bucket_entry(bucket) {
                let (entry, _) = entry.remove();
                self.room += entry.weight;
                evicted.push(entry);
            }
        }
        let entry = Entry { hash: hash ^ stamp, stamp, weight, item, scope };
        if weight <= self.room && stamp == entry.scope.stamp() ^ now.0 {
            self.room -= weight;
            self.entries.insert_unique(entry.hash, entry, |entry| entry.hash);
        } else {
            evicted.push(entry);
        }
        Evicted(evicted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::hash_of;
    use crate::{BpropHandle, with_override};

    /// Looks a key up, adds it if it is missing, and says whether it was.
    fn misses(cache: &mut Cache<usize>, key: usize, weight: usize) -> bool {
        let is_missing = cache.get(hash_of(key), |&found| found == key).is_none();
        if is_missing {
            cache.insert(hash_of(key), stamp(), weight, key);
        }
        is_missing
    }

    #[test]
    fn a_cycle_one_longer_than_the_cache_mostly_hits() {
        let mut cache = Cache::new(128);
        let mut round = || (0..65).filter(|&key| misses(&mut cache, key, 2)).count();
        assert_eq!(round(), 65);
        assert!((0..20).map(|_| round()).sum::<usize>() < 20 * 6);
        assert_eq!(cache.entries.len(), 64);
    }

    #[test]
    fn entries_stay_for_as_long_as_their_override_can_be_entered() {
        let (mut cache, handle) = (Cache::new(8), BpropHandle::new("Sin", |_| Ok(Vec::new())));
        assert!(with_override(&handle, || misses(&mut cache, 0, 1)));
        assert!(misses(&mut cache, 0, 1));
        assert!(!with_override(&handle, || misses(&mut cache, 0, 1)));
        drop(handle);
        assert!(misses(&mut cache, 1, 1));
        assert_eq!(cache.entries.len(), 2);
    }
}
