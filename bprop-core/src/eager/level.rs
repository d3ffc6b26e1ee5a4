//! Levels of differentiation. Each transform has its own, so that nested derivatives are never confused.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Edge;
use crate::cache::fresh_id;
use crate::error;
use crate::ir::trace::{self, Role};

#[derive(Clone)]
pub(crate) struct Level(Arc<Inner>);

struct Inner {
    /// A newer level has a higher one.
    id: u64,
    open: AtomicBool,
    nodes: AtomicU64,
    /// An edge to each recorded collective.
    collectives: Mutex<Vec<Edge>>,
}

// Levels up to this id do not record on this thread.
thread_local!(static SUSPENDED: Cell<u64> = const { Cell::new(0) });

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
        Self(Level(Arc::new(Inner { id: fresh_id(), open, nodes, collectives: Mutex::default() })))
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

pub(super) struct OnExit<F: FnMut()>(pub(super) F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn suspending<R>(up_to: u64, body: impl FnOnce() -> R) -> R {
    let before = SUSPENDED.replace(up_to);
    let _restore = OnExit(|| SUSPENDED.set(before));
    body()
}

/// Runs `body` as if no `no_grad` were around it.
pub(crate) fn without_suspension<R>(body: impl FnOnce() -> R) -> R {
    suspending(0, body)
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
    suspending(fresh_id(), body)
}
