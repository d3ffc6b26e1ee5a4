//! Ends a rule that takes a derivative which needs the same rule again.

use super::RuleGraph;
use crate::ir::{Body, Kind};
use crate::operand::context::{ENDLESS, EXPANDING};
use crate::operand::trace::MOST_ROOTS;
use crate::util::OnExit;
use crate::{Result, error};

/// Makes an expansion, and those of the derivatives that it takes.
///
/// Those would otherwise wait for the specialiser, which would find this one in the cache, and take it for a loop.
pub(super) fn with_inner_rules(name: &'static str, make: impl FnOnce() -> Result<RuleGraph>) -> Result<RuleGraph> {
    let depth = EXPANDING.get();
    let _end = OnExit(|| ENDLESS.write(|endless| _ = endless.take_if(|_| depth == 0)));
    let require_end = || ENDLESS.get().map_or(Ok(()), Err);
    require_end()?;
    if depth == MOST_ROOTS {
        let cause = "a derivative that its rule takes needs that rule again";
        let error = error!(General, "rules nest more than {MOST_ROOTS} deep; {cause}").within(name, None).settled();
        return Err(ENDLESS.write(|endless| endless.insert(error).clone()));
    }
    let (expansion, _) = EXPANDING.holding(depth + 1, || {
        let made = make()?;
        if matches!(made.code.body(), Body::Graph(graph) if graph.body.iter().any(|stmt| matches!(stmt.kind, Kind::Call))) {
            // Any other error is kept for whoever runs it.
            _ = made.routine();
        }
        Ok(made)
    });
    require_end().and(expansion)
}
