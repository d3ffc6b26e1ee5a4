//! Notices that a compiled function now captures a tensor that is being differentiated.
//!
//! Its program has a constant there, so the gradient would be missing. Only running the function again can tell, and
//! that is too slow for every call.

use std::sync::Mutex;

use rustc_hash::FxHashSet;

use crate::Tensor;
use crate::engine::eager::{Level, recording_levels};
use crate::operand::State;
use crate::operand::captures::Captures;
use crate::util::{hash_of, lock};

/// How many kinds of derivative are remembered for one program.
const MOST_REMEMBERED: usize = 1024;

/// What a function captured when it was compiled.
pub(super) struct Captured {
    captures: Captures,
    cleared: Mutex<Cleared>,
}

/// The derivatives under which the function has been seen to capture only constants.
#[derive(Default)]
struct Cleared {
    last: u64,
    kinds: FxHashSet<u64>,
}

/// One hash of these very derivatives, and one of the dtypes and shapes that they are taken with respect to.
fn identify(levels: &[Level]) -> (u64, u64) {
    levels.iter().fold((0, 0), |(identity, kind), level| {
        let signature = lock(level.variables()).signature;
        (hash_of((identity, level.id(), signature)), hash_of((kind, signature)))
    })
}

impl Captured {
    /// For a function that has just been traced.
    pub(super) fn new(captures: Captures) -> Self {
        let (last, kind) = identify(&recording_levels());
        Self { captures, cleared: Mutex::new(Cleared { last, kinds: FxHashSet::from_iter([kind]) }) }
    }

    pub(super) fn elements(&self) -> usize {
        self.captures.elements
    }

    /// Whether a capture is being differentiated now. `look` traces the function to see. That is done for every
    /// derivative with respect to data that it captured, and once for each kind that has variables besides `inputs`.
    #[inline]
    pub(super) fn is_tracked(&self, inputs: &[&Tensor], look: impl FnOnce() -> bool) -> bool {
        let levels = if self.captures.is_empty() { Default::default() } else { recording_levels() };
        let (identity, kind) = identify(&levels);
        if levels.is_empty() || lock(&self.cleared).last == identity {
            return false;
        }
        let any_variable = |is_it: &dyn Fn(usize) -> bool| {
            levels.iter().any(|level| lock(level.variables()).addresses.iter().any(|&address| is_it(address)))
        };
        let is_new = !lock(&self.cleared).kinds.contains(&kind);
        let has_others = is_new && {
            let tracked = inputs.iter().filter(|input| matches!(input.state(), State::Tracked(_)));
            let given: FxHashSet<usize> = tracked.filter_map(|input| Some(input.concrete().ok()?.address())).collect();
            any_variable(&|address| !given.contains(&address))
        };
        let looks = has_others || any_variable(&|address| self.captures.contains(address));
        if looks && look() {
            return true;
        }
        let mut cleared = lock(&self.cleared);
        if cleared.kinds.len() >= MOST_REMEMBERED {
            cleared.kinds.clear();
        }
        cleared.kinds.extend(looks.then_some(kind));
        cleared.last = identity;
        false
    }
}
