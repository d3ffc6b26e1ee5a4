//! Finds the tensors that a traced function takes from its surroundings.

use rustc_hash::FxHashMap;

use crate::operand::context::CAPTURES;
use crate::value::{Array, Witness};

/// The float arrays that a function used, though they are not its parameters. Those that it made itself are among them.
#[derive(Default)]
pub(crate) struct Captures {
    arrays: FxHashMap<usize, Witness>,
    pub(crate) elements: usize,
    /// Whether the graph needed one that the eager engine is differentiating.
    pub(crate) is_tracked: bool,
}

impl Captures {
    /// Runs `trace`, and says what it captured.
    pub(crate) fn of<R>(trace: impl FnOnce() -> R) -> (R, Self) {
        let (result, found) = CAPTURES.holding(Some(Self::default()), trace);
        (result, found.unwrap_or_default())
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
    CAPTURES.write(|found| {
        if let Some(found) = found.as_mut().filter(|_| array.meta().dtype.has_gradient())
            && found.arrays.insert(array.address(), array.witness()).is_none()
        {
            found.elements = found.elements.saturating_add(array.meta().size());
        }
    });
}

pub(super) fn note_tracked() {
    CAPTURES.write(|found| found.iter_mut().for_each(|found| found.is_tracked = true));
}
