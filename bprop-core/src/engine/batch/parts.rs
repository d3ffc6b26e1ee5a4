//! Shares a large batch of small examples among threads, where no one kernel has enough work for them.

use std::any::Any;
use std::sync::Arc;

use super::{Batched, Mapping};
use crate::cpu::parallel;
use crate::engine::graph::{Action, Program};
use crate::operand::context::without_overrides;
use crate::ops::{Concat, SplitV};
use crate::plan::Call;
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Primitive, Result, Tensor};

/// So many examples make up for stepping through the program once more.
const LEAST_EXAMPLES: usize = 1024;
const MOST_PARTS: usize = 64;
/// The largest input of a call that is small.
const SMALL_BYTES: usize = 1024;

/// The mapping of each part of a batch.
pub(super) struct Parts(Vec<Arc<Mapping>>);

impl Parts {
    /// The parts of `whole`, of which each example runs `program`, if it pays to have some.
    pub(super) fn of(whole: &Mapping, program: &Program) -> Option<Self> {
        let parts = 1 << (whole.count() / LEAST_EXAMPLES).clamp(1, MOST_PARTS).ilog2();
        let mut instructions = program.functions.iter().flat_map(|function| &function.instructions);
        let is_dynamic = instructions.any(|instruction| matches!(instruction.action, Action::Dynamic(_)));
        if parts == 1 || is_dynamic || !program.calls().all(is_small) {
            return None;
        }
        let [short, long] = [0, 1].map(|more| whole.for_count(whole.count() / parts + more));
        Some(Self(
            (0..parts).map(|part| if part < whole.count() % parts { &long } else { &short }.clone()).collect_cold(),
        ))
    }

    /// The stacked results. Nothing may be differentiating the inputs, as that is one thread's business.
    pub(super) fn run(&self, inputs: &[Batched]) -> Result<Vec<Tensor>> {
        let size_splits = self.0.iter().map(|part| part.count() as i64).collect_cold();
        let split = SplitV { size_splits, split_dim: 0, num_split: self.0.len() };
        let pieces = |input: &Batched| match input.shared() {
            Some(shared) => vec![shared.clone(); self.0.len()],
            None => without_overrides(|| split.call(&input.tensor)).to_vec(),
        };
        let (pieces, scope): (Vec<Vec<Tensor>>, _) = (inputs.iter().map(pieces).collect_cold(), Scope::current());
        let mut results = vec![Ok(Vec::new()); self.0.len()];
        parallel(self.0.iter().zip(&mut results).enumerate(), |(index, (part, result))| {
            *result = scope.enter(|| part.run(&pieces.iter().map(|all| all[index].clone()).collect_cold::<Vec<_>>()));
        });
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        let joined = |at: usize| {
            let all: Vec<&Tensor> = results.iter().map(|part| &part[at]).collect_cold();
            without_overrides(|| Concat { axis: 0 }.call::<Tensor>(all)).checked()
        };
        (0..results[0].len()).map(joined).collect_cold()
    }
}

/// A call with a payload may be a user's code, which expects the thread that it was given on.
fn is_small(call: &Call) -> bool {
    let only_moves = call.is_view() || (&*call.op.primitive as &dyn Any).is::<Concat>();
    call.inputs.iter().chain(&call.outputs).all(|meta| meta.layout == Layout::Dense)
        && (only_moves || call.inputs.iter().all(|meta| meta.bytes() <= SMALL_BYTES))
        && !call.holds_payload()
        && call.scope.watch().is_none()
}
