//! Ends a rule that takes a derivative which needs the same rule again.

use std::cell::{Cell, RefCell};

use super::Expansion;
use crate::ir::trace::MOST_ROOTS;
use crate::ir::{Body, Kind};
use crate::{Error, Result, error};

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Fails every expansion under way, and those that they would start: a rule may need itself more than once.
    static ENDLESS: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Makes an expansion, and those of the derivatives that it takes.
///
/// Those would otherwise wait for the specialiser, which would find this one in the cache, and take it for a loop.
pub(super) fn with_inner_rules(name: &'static str, make: impl FnOnce() -> Result<Expansion>) -> Result<Expansion> {
    struct Leave(usize);
    impl Drop for Leave {
        fn drop(&mut self) {
            DEPTH.set(self.0);
            if self.0 == 0 {
                ENDLESS.set(None);
            }
        }
    }
    let leave = Leave(DEPTH.replace(DEPTH.get() + 1));
    let require_end = || ENDLESS.with_borrow(Clone::clone).map_or(Ok(()), Err);
    require_end()?;
    if leave.0 == MOST_ROOTS {
        let cause = "a derivative that its rule takes needs that rule again";
        let error = error!(General, "rules nest more than {MOST_ROOTS} deep; {cause}").within(name, None).settled();
        ENDLESS.set(Some(error.clone()));
        return Err(error);
    }
    let expansion = make();
    if let Ok(made) = &expansion
        && let Body::Graph(graph) = made.code.body()
        && graph.body.iter().any(|stmt| matches!(stmt.kind, Kind::Call))
    {
        // Any other error is kept for whoever runs it.
        _ = made.routine();
    }
    require_end().and(expansion)
}
