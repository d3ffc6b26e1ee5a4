//! Finds the tensors that a traced function takes from its surroundings.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::value::{Array, Witness};

/// The float arrays that a function used, though they are not its parameters. Those that it made itself are among them.
#[derive(Default)]
pub(crate) struct Captures {
    arrays: FxHashMap<usize, Witness>,
    pub(crate) elements: usize,
    /// Whether the graph needed one that the eager engine is differentiating.
    pub(crate) is_tracked: bool,
}

thread_local!(static FOUND: RefCell<Option<Captures>> = const { RefCell::new(None) });

impl Captures {
    /// Runs `trace`, and says what it captured.
    pub(crate) fn of<R>(trace: impl FnOnce() -> R) -> (R, Self) {
        struct Restore(Option<Captures>);
        impl Drop for Restore {
            fn drop(&mut self) {
                FOUND.set(self.0.take());
            }
        }
        let _restore = Restore(FOUND.replace(Some(Self::default())));
        (trace(), FOUND.take().unwrap_or_default())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        self.arrays.contains_key(&address)
    }
}

/// Notes data that is used while tracing.
#[cold]
pub(crate) fn note(array: &Array) {
    FOUND.with_borrow_mut(|found| {
        if let Some(found) = found.as_mut().filter(|_| array.meta().dtype.is_float())
            && found.arrays.insert(array.address(), array.witness()).is_none()
        {
            found.elements = found.elements.saturating_add(array.meta().size());
        }
    });
}

pub(super) fn note_tracked() {
    FOUND.with_borrow_mut(|found| found.iter_mut().for_each(|found| found.is_tracked = true));
}
