//! A rule as a graph for one signature, and the bounded cache of those.

use std::sync::{Arc, OnceLock};

use super::nesting::with_inner_rules;
use crate::engine::graph::Routine;
use crate::error::contain_panic;
use crate::ir::{Code, Flags, Type};
use crate::operand::context::EXPANSIONS;
use crate::operand::context::stamp;
use crate::operand::trace::{self, Role};
use crate::operand::with_arena;
use crate::plan::Call;
use crate::primitive::Mask;
use crate::rule::anomaly;
use crate::util::hash_of;
use crate::{Abstract, Result, Tensor};

pub(crate) struct RuleGraph {
    pub(crate) code: Code,
    pub(super) arguments: Vec<Type>,
    /// Whether it is a rule that is all `through_composition`.
    pub(crate) is_composed: bool,
    routine: OnceLock<Result<Routine>>,
}

impl RuleGraph {
    /// Traces `body`, which declares one parameter for each of `arguments`.
    pub(super) fn trace(
        name: &'static str,
        role: Role,
        arguments: Vec<Type>,
        body: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Self> {
        let body = || anomaly::inside(name, || with_arena(|| contain_panic(body)));
        let (code, _) = trace::graph(name, role, Flags::default(), Box::new(body))?;
        Ok(Self { code, arguments, is_composed: false, routine: OnceLock::new() })
    }

    /// What the eager engine runs. The graph engine inlines `code` instead, and never needs this.
    #[inline]
    pub(crate) fn routine(&self) -> Result<&Routine> {
        self.routine.get_or_init(|| self.compile()).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn compile(&self) -> Result<Routine> {
        Routine::compile(&self.code, self.arguments.iter().cloned())
    }
}

/// The douts that are row-sparse, by output.
pub(super) type RowDouts = Vec<(usize, Abstract)>;

#[derive(PartialEq, Hash)]
pub(crate) struct Key {
    call: u64,
    /// None for a forward derivative, whose rule follows from the settings.
    handle: Option<u64>,
    flags: Mask,
    rows: RowDouts,
}

pub(crate) type Cached = Arc<(Key, Arc<RuleGraph>)>;

/// `flags` says which gradients are needed and which are given.
pub(super) fn cached(
    call: &Call,
    handle: Option<u64>,
    flags: Mask,
    rows: RowDouts,
    make: impl FnOnce() -> Result<RuleGraph>,
) -> Result<Arc<RuleGraph>> {
    let (key, stamp) = (Key { call: call.id, handle, flags, rows }, stamp());
    let hash = hash_of(&key);
    if let Some(entry) = EXPANSIONS.read(|cache| cache.get(hash, |entry| entry.0 == key)) {
        return Ok(entry.1.clone());
    }
    let expansion = Arc::new(with_inner_rules(call.declaration.name, make)?);
    if !call.holds_payload() {
        EXPANSIONS.write(|cache| cache.insert(hash, stamp, 1, Arc::new((key, expansion.clone()))));
    }
    Ok(expansion)
}
