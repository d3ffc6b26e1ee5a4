//! Levels of differentiation. Each transform has its own, so that nested derivatives are never confused.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use smallvec::SmallVec;

use super::Edge;
use crate::operand::context::{LEVELS, SUSPENDED};
use crate::operand::trace::{self, Role};
use crate::util::{OnExit, fresh_id, hash_of, lock};
use crate::{Tensor, error};

#[derive(Clone)]
pub(crate) struct Level(Arc<Inner>);

struct Inner {
    /// A newer level has a higher one.
    id: u64,
    open: AtomicBool,
    nodes: AtomicU64,
    /// An edge to each recorded collective.
    collectives: Mutex<Vec<Edge>>,
    variables: Mutex<Variables>,
}

/// What a level differentiates with respect to.
#[derive(Default)]
pub(crate) struct Variables {
    /// The address of each one's data.
    pub(crate) addresses: SmallVec<[usize; 4]>,
    /// A hash of their abstracts.
    pub(crate) signature: u64,
}

/// A level that may have ended.
pub(crate) struct Started(Weak<Inner>);

/// The levels of this thread that are recording.
pub(crate) fn recording_levels() -> SmallVec<[Level; 2]> {
    LEVELS.read(|levels| {
        levels.iter().filter_map(|level| level.0.upgrade()).map(Level).filter(Level::is_recording).collect()
    })
}

impl Started {
    /// Whether nothing holds the level any more.
    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Level {
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        self.0.open.load(Relaxed) && self.0.id > SUSPENDED.get()
    }

    /// The position of a new node in the order of recording.
    #[inline]
    pub(super) fn next_order(&self) -> u64 {
        self.0.nodes.fetch_add(1, Relaxed)
    }

    pub(crate) fn variables(&self) -> &Mutex<Variables> {
        &self.0.variables
    }

    pub(crate) fn add_variable(&self, value: &Tensor) {
        let (Ok(array), mut variables) = (value.concrete(), lock(&self.0.variables)) else { return };
        variables.addresses.push(array.address());
        variables.signature = hash_of((variables.signature, array.meta()));
    }

    pub(super) fn collectives(&self) -> &Mutex<Vec<Edge>> {
        &self.0.collectives
    }
}

impl PartialEq for Level {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Keeps a new level recording until it is dropped.
pub(crate) struct Recording(Level);

impl Recording {
    pub(crate) fn start() -> Self {
        let (open, nodes) = (AtomicBool::new(true), AtomicU64::new(0));
        let (collectives, variables) = Default::default();
        let level = Arc::new(Inner { id: fresh_id(), open, nodes, collectives, variables });
        LEVELS.write(|levels| {
            levels.retain(|level| level.0.upgrade().is_some_and(|level| level.open.load(Relaxed)));
            levels.push(Started(Arc::downgrade(&level)));
        });
        Self(Level(level))
    }
}

impl Deref for Recording {
    type Target = Level;

    fn deref(&self) -> &Level {
        &self.0
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.0.open.store(false, Relaxed);
    }
}

/// Runs `body` as if no `no_grad` were around it.
pub(crate) fn without_suspension<R>(body: impl FnOnce() -> R) -> R {
    SUSPENDED.holding(0, body).0
}

/// Runs `body`, to which what is being differentiated is plain data.
pub(crate) fn with_suspension<R>(body: impl FnOnce() -> R) -> R {
    SUSPENDED.holding(fresh_id(), body).0
}

pub(crate) fn is_suspended() -> bool {
    SUSPENDED.get() > 0
}

/// Runs `body` on this thread with its operations unrecorded: their results are constants for every derivative
/// that is being taken around it. A derivative that starts inside it works as usual.
///
/// ```
/// # use bprop::prelude::*;
/// let slope = grad(|x: &Tensor| x * no_grad(|| x * x));
/// assert_eq!(slope(&Tensor::scalar(3.0))?.item::<f64>()?, 9.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    if matches!(trace::root(), Some(Role::Rule | Role::Composition)) {
        trace::fail(error!(General, "`no_grad` cannot be used in a rule; use `stop_gradient`"));
    }
    let before = trace::set_stopped(true);
    let _restore = OnExit(|| _ = trace::set_stopped(before));
    with_suspension(body)
}
