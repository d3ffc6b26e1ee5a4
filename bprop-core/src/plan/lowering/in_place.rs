//! Has a kernel add its result to a sum in place, as for the gradient of one row of a table.

use std::sync::Arc;

use smallvec::smallvec;

use crate::plan::code::is_small;
use crate::plan::{Call, Emitter, Facts, Reg, Statement};
use crate::primitive::{Binding, Bound};
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Result, ensure};

impl Call {
    /// Whether it can add its result to a sum, and writes less than it would take to clear that result.
    pub(crate) fn adds_sparsely(&self) -> bool {
        self.can_add() && !is_small(&self.outputs[0]) && 4 * self.inputs[0].size() <= self.outputs[0].size()
    }

    /// Adds the result for all inputs but the first to that one, or to a copy of it unless it `is_free`.
    pub(in crate::plan) fn add_to_first(&self, inputs: &[&Array], is_free: bool) -> Result<Array> {
        let copy = if is_free { None } else { Some(inputs[0].copy()?) };
        let is_added = self.add_to(&inputs[1..], copy.as_ref().unwrap_or(inputs[0]))?;
        ensure!(is_added, General, "the inputs differ from those that were planned for");
        Ok(copy.unwrap_or_else(|| inputs[0].clone()))
    }
}

/// The statements with each such sum as one call. The kernel's own statement is left as dead code.
pub(super) fn with_sums_in_place(emitter: &Emitter, mut statements: Vec<Statement>, outputs: &[Reg]) -> Vec<Statement> {
    if !statements.iter().any(|statement| statement.call.adds_sparsely()) {
        return statements;
    }
    let mut uses = vec![0u32; emitter.register_count()];
    statements.iter().flat_map(|statement| &statement.inputs).chain(outputs).for_each(|&reg| uses[reg as usize] += 1);
    let mut adders = vec![None::<Statement>; uses.len()];
    for statement in &mut statements {
        if statement.call.adds_sparsely() && uses[statement.first as usize] == 1 {
            adders[statement.first as usize] = Some(statement.clone());
        }
        let term = |side: usize| Some((statement.inputs[1 - side], adders[statement.inputs[side] as usize].take()?));
        if let Some((sum, adder)) = statement.call.is_plain_sum().then(|| [1, 0].into_iter().find_map(term)).flatten() {
            let inputs = std::iter::once(sum).chain(adder.inputs).collect_cold();
            *statement = Statement { call: adding(&adder.call), inputs, first: statement.first, origin: adder.origin };
        }
    }
    statements
}

fn adding(adder: &Arc<Call>) -> Arc<Call> {
    let (inputs, own) = (adder.outputs.iter().chain(&adder.inputs).cloned().collect_cold(), adder.clone());
    let run = move |inputs: &[&Array]| Ok(smallvec![own.add_to_first(inputs, false)?]);
    let binding = Binding::new(adder.outputs[0].clone(), Bound::Kernel(Box::new(run))).labelled(adder.label);
    Arc::new(Call { adds: Some(adder.clone()), ..adder.auxiliary(inputs, binding) })
}
