//! The threads that share large work.

/// Calls `body` on every item, and returns when all are done.
pub fn parallel<I: Send>(items: impl IntoIterator<Item = I, IntoIter: Send>, body: impl Fn(I) + Sync) {
    items.into_iter().for_each(body);
}

/// The number of threads that share large work.
pub fn threads() -> usize {
    1
}

/// Sets the number of threads.
pub fn set_threads(_count: usize) {}
