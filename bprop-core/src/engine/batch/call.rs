//! Turns the call for one example into that for a batch.

use std::sync::Arc;

use super::block::replay;
use super::each::for_each;
use super::ops::SumOfEach;
use super::{Batched, Mapping, Unbatchable, declared, reshaped};
use crate::engine::flow::batched_flow;
use crate::operand::{State, dispatch};
use crate::ops::{Add, BroadcastToExt, Depend, RowTensorAdd, RowTensorToDense};
use crate::place::Caller;
use crate::plan::{Call, Shortcut};
use crate::primitive::{Bound, OpRef};
use crate::rule::expander::trace_composition;
use crate::rule::registry::has_own_rule;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, Declaration, Primitive, Result, SparseFormat, Tensor};

/// Whether anything differentiates the batched calls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    Kept,
    Dropped,
}

/// How a call is made for a batch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    Larger,
    Declared,
    Composed,
    Looped,
    /// Its shapes depend on data.
    Shaped,
    /// Each example runs all of the function before the next one starts.
    InTurn,
}

pub(crate) fn way_of(call: &Call) -> Way {
    let has_pattern =
        |meta: &Abstract| !matches!(meta.layout, Layout::Dense | Layout::Residual | Layout::Sparse(SparseFormat::Rows));
    match &call.bound {
        _ if has_effects(call.declaration) || call.outputs.iter().any(has_pattern) => Way::InTurn,
        _ if call.declaration.shape_depends_on_data => Way::Shaped,
        Bound::Kernel(_) if call.declaration.batch.is_some() => Way::Declared,
        Bound::Kernel(_) => Way::Looped,
        Bound::View(_, views) if views.is_empty() => Way::Looped,
        Bound::Composition => Way::Composed,
        _ => Way::Larger,
    }
}

pub(super) fn has_effects(declaration: &Declaration) -> bool {
    declaration.effects || declaration.side_effect_backprop
}

/// Reading a parameter gives every example the same, as long as nothing writes to one.
pub(super) fn refuse_effects(call: &Call) -> Result<()> {
    let only_reads = matches!(call.tensors(), [only] if only.layout == Layout::Parameter);
    if has_effects(call.declaration) && !only_reads {
        return Err(
            Unbatchable::because("`vmap` would change the order of its effects").within(call.declaration.name, None)
        );
    }
    Ok(())
}

fn dispatched(op: OpRef<'_>, inputs: &[Tensor], caller: Caller) -> Result<Vec<Tensor>> {
    inputs.iter().find_map(Tensor::error).map_or(Ok(()), |error| Err(error.clone()))?;
    Ok(dispatch(op, &inputs.iter().collect::<Vec<_>>(), None, caller)?.into_vec())
}

/// What `call` gives for each example.
pub(super) fn batched_call(call: &Arc<Call>, inputs: &[Batched], rules: Rules, caller: Caller) -> Result<Vec<Batched>> {
    let count = inputs.first().map_or(1, |input| input.count);
    let common = |tensor| Batched::common(tensor, count);
    if let Some(failed) = inputs.iter().find(|input| input.tensor.error().is_some()) {
        return Ok(vec![common(failed.tensor.clone()); call.outputs.len()]);
    }
    refuse_effects(call)?;
    match call.shortcut(|position| inputs[position].tensor.is_symbolic_zero()) {
        Some(Shortcut::Zeros) => {
            return Ok(call.outputs.iter().cloned().map(Tensor::symbolic_zeros).map(common).collect_cold());
        }
        Some(Shortcut::Input(position)) => return Ok(vec![inputs[position].clone()]),
        None => {}
    }
    call.scope.resume(|| {
        if inputs.iter().all(|input| input.is_shared) {
            let inputs: Vec<Tensor> = inputs.iter().map(|input| input.tensor.clone()).collect_cold();
            return Ok(dispatched(call.op.as_ref(), &inputs, caller)?.into_iter().map(common).collect_cold());
        }
        let inputs = &inputs[..call.tensors().len()];
        if inputs.iter().zip(&call.inputs).any(|(input, meta)| meta.is_row_sparse() && !input.is_shared) {
            return on_dense_rows(call, inputs, rules, caller);
        }
        if let Some(outputs) = call.flow.as_ref().map(|flow| batched_flow(flow, inputs)).transpose()?.flatten() {
            return Ok(outputs);
        }
        if way_of(call) == Way::InTurn {
            return Err(Unbatchable::because(format_args!("`vmap` cannot stack {}", call.outputs[0]))
                .within(call.declaration.name, None));
        }
        if rules == Rules::Dropped || inputs.iter().all(|input| matches!(input.tensor.state(), State::Concrete(_))) {
            return larger_call(call, inputs, Rules::Dropped);
        }
        let carried = |(input, &carries): (&Batched, &bool)| if carries { input.clone() } else { input.settled() };
        let inputs: Vec<Batched> = inputs.iter().zip(&call.carries).map(carried).collect_cold();
        match call.carries.contains(&true) && call.outputs.iter().any(Abstract::is_differentiable) {
            false => larger_call(call, &inputs, Rules::Dropped),
            true if is_any_rule_right(call) => larger_call(call, &inputs, Rules::Kept),
            true => for_each(call, &inputs, true),
        }
    })
}

/// Whether the rules of a larger call do for this one. A user's rule may be written for one example, as one that clips
/// a norm is, unless the primitive declares its batch.
fn is_any_rule_right(call: &Call) -> bool {
    let (declaration, scope) = (call.declaration, &call.scope);
    (declaration.is_built_in() || declaration.batch.is_some())
        && scope.overrides().is_empty()
        && !scope.detects_anomalies()
        && !scope.has_strong_zeros()
        && has_own_rule(declaration)
}

/// A batch of row-sparse tensors is dense, so what was specialised for one of them is bound anew.
fn on_dense_rows(call: &Call, inputs: &[Batched], rules: Rules, caller: Caller) -> Result<Vec<Batched>> {
    if call.declaration.is::<RowTensorToDense>() {
        return Ok(inputs.to_vec());
    }
    let is_sum = call.declaration.is::<RowTensorAdd>();
    let dense = |input: &Batched| Ok(Batched { tensor: input.tensor.clone().without_rows()?, ..*input });
    let inputs = inputs.iter().map(dense).collect_cold::<Result<Vec<_>>>()?;
    let metas = inputs.iter().map(Batched::example).collect_cold::<Result<Vec<_>>>()?;
    let op = if is_sum { OpRef { primitive: &Add, groups: &[1, 1] } } else { call.op.as_ref() };
    let call = Call::of(op, &metas.iter().collect::<Vec<_>>()).map_err(|error| error.with_source(Unbatchable))?;
    batched_call(&call, &inputs, rules, caller)
}

/// The calls that give the values of `call` for each example. Some input is batched.
pub(super) fn larger_call(call: &Arc<Call>, inputs: &[Batched], rules: Rules) -> Result<Vec<Batched>> {
    let (x, count) = (&inputs[0], inputs[0].count);
    let each = |tensor: Tensor| Ok(Batched::each(tensor.checked()?, count));
    if let Some(outputs) = declared::larger_call(call, inputs) {
        return outputs.into_iter().map(each).collect_cold();
    }
    let stack_of = |meta: &Abstract| meta.shape.inserting(0, count);
    let all_stacked = || inputs.iter().map(|input| each(input.stacked())).collect_cold::<Result<Vec<_>>>();
    let only = match &call.bound {
        Bound::Alias => x.clone(),
        Bound::Fence => {
            let after: Vec<&Tensor> = inputs[1..].iter().map(|input| &input.tensor).collect_cold();
            Batched { tensor: Depend.call::<Tensor>((&x.tensor, after)).checked()?, ..*x }
        }
        Bound::Map(_) => {
            let aligned: Vec<Tensor> = inputs.iter().map(|input| input.aligned(call.outputs[0].rank())).collect_cold();
            // Its `validate` may refuse another rank.
            let Ok(outputs) = dispatched(call.op.as_ref(), &aligned, None) else {
                return for_each(call, inputs, false);
            };
            return outputs.into_iter().map(each).collect_cold();
        }
        Bound::Sum(kept, divisor) => {
            let (kept, shape) = (kept.inserting(0, count).to_vec(), stack_of(&call.outputs[0]).to_vec());
            each(SumOfEach { kept, shape, divisor: *divisor }.call(&x.tensor))?
        }
        Bound::Broadcast(_) if !x.is_shared => {
            each(x.aligned(call.outputs[0].rank()).broadcast_to(stack_of(&call.outputs[0])))?
        }
        Bound::View(_, views) if matches!(&views[..], [only] if only.is_all_of(call.inputs[0].size())) => {
            each(reshaped(&x.stacked(), &stack_of(&call.outputs[0])))?
        }
        Bound::View(_, views) if !views.is_empty() => return for_each(call, &all_stacked()?, false),
        Bound::Rows(..) => return for_each(call, &all_stacked()?, false),
        Bound::Composition if rules == Rules::Kept => return for_each(call, inputs, true),
        Bound::Composition => return composed(call, inputs).map_err(|error| error.within(call.declaration.name, None)),
        Bound::Kernel(_) | Bound::View(..) | Bound::Broadcast(_) => return for_each(call, inputs, false),
    };
    Ok(vec![only])
}

fn composed(call: &Call, inputs: &[Batched]) -> Result<Vec<Batched>> {
    let count = inputs[0].count;
    let Some((composition, block)) = call.composition.as_ref().and_then(|whole| Some((whole, whole.block.as_ref()?)))
    else {
        let code = trace_composition(call.op.as_ref(), call.tensors())?.0.code;
        let stacks = Mapping::of_rule(code, inputs, call.outputs.to_vec())?;
        return stacks.into_iter().map(|stack| Ok(Batched::each(stack.checked()?, count))).collect_cold();
    };
    let read: Vec<Batched> = composition.reads.iter().map(|&position| inputs[position].clone()).collect_cold();
    let mut computed = replay(block, &read, count, Rules::Dropped)?.into_iter();
    let output = |zeros: &Option<Array>| match zeros {
        Some(zeros) => Some(Batched::common(Tensor::from(zeros.clone()), count)),
        None => computed.next(),
    };
    Ok(composition.zeros.iter().filter_map(output).collect_cold())
}
