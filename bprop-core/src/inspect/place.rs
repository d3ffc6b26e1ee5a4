//! Where a call is written, in a program that is not Rust.

use std::cell::RefCell;
use std::sync::Arc;

/// Such as a line of a Python file, or a node of a case.
pub(crate) type Place = Option<Arc<str>>;

thread_local!(static PLACE: RefCell<Place> = const { RefCell::new(None) });

pub(crate) fn current() -> Place {
    PLACE.with_borrow(Clone::clone)
}

/// Runs `body`, whose calls are written at `place`. Errors that come only later, such as anomalies, then say so.
pub fn at_place<R>(place: Arc<str>, body: impl FnOnce() -> R) -> R {
    struct Restore(Place);
    impl Drop for Restore {
        fn drop(&mut self) {
            PLACE.set(self.0.take());
        }
    }
    let _restore = Restore(PLACE.replace(Some(place)));
    body()
}
