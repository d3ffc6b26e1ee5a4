//! Backward functions: what a tape node runs to turn the gradients of its outputs into those of its inputs.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::FunctionContext;
use crate::engine::graph::{Results, Routine};
use crate::operand::context::BACKWARDS;
use crate::operand::context::stamp;
use crate::plan::Call;
use crate::primitive::{Bound, Mask};
use crate::rule::anomaly;
use crate::rule::expander::{RuleGraph, expand, expand_for};
use crate::rule::registry::resolve_declared;
use crate::scope::Scope;
use crate::util::hash_of;
use crate::value::Array;
use crate::{Abstract, BpropHandle, DTypeExt, Result, Tensor};

/// MindSpore's `BackwardFunc`.
pub(crate) trait BackwardFunc: Send + Sync {
    fn name(&self) -> &'static str;

    /// The positions of the inputs that need a gradient. The node has one edge for each.
    fn gradient_indexes(&self) -> &[usize];

    /// Whether a row-sparse `dout` reaches `run` as it is.
    fn takes_rows(&self) -> bool {
        false
    }

    /// Whether [`add_to`](Self::add_to) is worth trying.
    fn can_add(&self) -> bool {
        false
    }

    /// Adds its one gradient to `sum` in place of making it, and says whether it could.
    fn add_to(&self, _: &FunctionContext, _sum: &mut Array) -> Result<bool> {
        Ok(false)
    }

    /// One gradient for each of `indexes`, which are among the gradient indexes. The context is spent after this.
    fn run(&self, context: &FunctionContext, indexes: &[usize]) -> Result<Results>;
}

/// The rule that a call resolved to when it was recorded, at whichever step, or the error of having none.
pub(crate) struct RuleBackward {
    call: Arc<Call>,
    handle: Result<BpropHandle>,
    indexes: SmallVec<[usize; 4]>,
    /// The expansion for all the gradient indexes, and a `dout` for every float output.
    full: Result<Arc<RuleGraph>>,
    /// Whether that reads the data of each input, and then of each output.
    saves: Mask,
    can_add: bool,
    /// Whether the tape is better off with the calls of the composition, since the rule would run a kernel of it again.
    pub(super) is_opened: bool,
}

fn runs_kernel(call: &Call) -> bool {
    let block = call.composition.as_ref().and_then(|composition| composition.block.as_ref());
    matches!(call.bound, Bound::Kernel(_))
        || block.is_some_and(|block| block.statements.iter().any(|inner| runs_kernel(&inner.call)))
}

/// Whether a rule that is all `through_composition` repeats a kernel of the forward pass.
fn repeats_kernel(call: &Call, rule: &RuleGraph) -> bool {
    // In these, the composition that runs may be another than the one that is differentiated.
    let is_unusual =
        |meta: &Abstract| meta.dtype.is_storage() || meta.dtype.is_complex() || meta.sparse_format().is_some();
    let is_special = call.scope.stamp() != 0 || call.tensors().iter().chain(&call.outputs).any(is_unusual);
    let forward = call.composition.as_ref().and_then(|composition| composition.block.as_ref());
    let Some((forward, backward)) = forward.zip(rule.routine().ok().and_then(Routine::block)) else { return false };
    let kernels = forward.statements.iter().filter(|statement| runs_kernel(&statement.call));
    let kernels: FxHashSet<u64> = kernels.map(|statement| statement.call.id).collect();
    rule.is_composed && !is_special && backward.statements.iter().any(|statement| kernels.contains(&statement.call.id))
}

fn needs_of(call: &Call, indexes: &[usize]) -> Mask {
    let mut needs = Mask::from_elem(false, call.tensors().len());
    indexes.iter().for_each(|&index| needs[index] = true);
    needs
}

fn float_outputs(call: &Call) -> Mask {
    call.outputs.iter().map(|meta| meta.dtype.has_gradient()).collect()
}

impl RuleBackward {
    #[inline]
    pub(super) fn of(call: &Arc<Call>, indexes: &[usize]) -> Arc<Self> {
        let hash = hash_of(indexes.iter().fold(call.id, |mixed, &index| mixed.rotate_left(20) ^ index as u64));
        let matches = |found: &Arc<Self>| found.call.id == call.id && found.indexes.iter().eq(indexes);
        BACKWARDS.read(|cache| cache.get(hash, matches)).unwrap_or_else(|| {
            let (stamp, function) = (stamp(), Arc::new(Self::new(call, indexes)));
            if !call.holds_payload() {
                BACKWARDS.write(|cache| cache.insert(hash, stamp, 1, function.clone()));
            }
            function
        })
    }

    #[cold]
    fn new(call: &Arc<Call>, indexes: &[usize]) -> Self {
        let handle = resolve_declared(call.declaration).and_then(|found| found.into_handle());
        let full =
            handle.clone().and_then(|handle| expand(call, &handle, &needs_of(call, indexes), &float_outputs(call)));
        let values = call.tensors().len() + call.outputs.len();
        // A rule that fails for all the gradients may still work for those that the walk asks for.
        let mut saves = Mask::from_elem(handle.is_ok(), values);
        let mut can_add = false;
        if let Some(routine) = full.as_ref().ok().and_then(|full| full.routine().ok()) {
            can_add =
                indexes.len() == 1 && call.outputs.len() == 1 && routine.block().is_some_and(|block| block.can_add());
            saves.fill(false);
            routine.reads().iter().filter(|&&leaf| leaf < values).for_each(|&leaf| saves[leaf] = true);
        }
        let is_opened = full.as_ref().is_ok_and(|full| repeats_kernel(call, full));
        Self { call: call.clone(), handle, indexes: indexes.into(), full, saves, can_add, is_opened }
    }

    /// A context with only the values whose data the rule reads.
    #[inline]
    pub(super) fn into_context(self: Arc<Self>, inputs: &[&Tensor], outputs: &[Tensor]) -> FunctionContext {
        let mut context = FunctionContext::new(None, outputs.len());
        let (of_inputs, of_outputs) = self.saves.split_at(self.saves.len() - outputs.len());
        for (&saved, &input) in of_inputs.iter().zip(inputs) {
            context.inputs.push(saved.then(|| input.clone()));
        }
        for ((slot, &saved), output) in context.outputs.iter_mut().zip(of_outputs).zip(outputs) {
            *slot = saved.then(|| output.clone());
        }
        context.function = Some(self);
        context
    }

    /// The expansion for fewer gradients, or fewer or row-sparse douts, unless it reads something that was not saved.
    fn narrowed(&self, context: &FunctionContext, indexes: &[usize]) -> Result<Option<Arc<RuleGraph>>> {
        let (handle, needs) = (self.handle.as_ref().map_err(Clone::clone)?, needs_of(&self.call, indexes));
        let present: Mask = context.douts().iter().map(Option::is_some).collect();
        self.call.scope.resume(|| {
            let douts = context.douts().iter().map(|dout| dout.as_ref()?.known_meta());
            let expansion = expand_for(&self.call, handle, &needs, &present, douts)?;
            let is_saved = expansion.routine()?.reads().iter().all(|&leaf| self.saves.get(leaf) != Some(&false));
            Ok(is_saved.then_some(expansion))
        })
    }

    #[inline]
    fn evaluate(
        &self,
        routine: &Routine,
        context: &FunctionContext,
        douts: &[&Tensor],
        indexes: &[usize],
    ) -> Result<Results> {
        let (inputs, outputs) = (&context.inputs[..], &context.outputs[..]);
        let mut read = SmallVec::<[&Tensor; 6]>::new();
        for &leaf in routine.reads() {
            let value = match leaf.checked_sub(inputs.len()) {
                None => inputs[leaf].as_ref(),
                Some(at) if at < outputs.len() => outputs[at].as_ref(),
                Some(at) => Some(douts[at - outputs.len()]),
            };
            read.push(value.expect("what the rule reads is saved"));
        }
        let gradients = routine.run_for(indexes.iter().copied(), &read, true);
        gradients.map_err(|error| error.within(self.name(), Some("in the backward pass")))
    }
}

impl BackwardFunc for RuleBackward {
    fn name(&self) -> &'static str {
        self.call.declaration.name
    }

    fn gradient_indexes(&self) -> &[usize] {
        &self.indexes
    }

    fn takes_rows(&self) -> bool {
        self.call.declaration.row_sparse_dout
    }

    fn can_add(&self) -> bool {
        self.can_add
    }

    fn add_to(&self, context: &FunctionContext, sum: &mut Array) -> Result<bool> {
        let routine = self.full.as_ref().map_err(Clone::clone)?.routine()?;
        let values = || context.inputs.iter().chain(&context.outputs).chain(context.douts());
        let dense = |&leaf: &usize| values().nth(leaf)?.as_ref().filter(|value| !value.holds_rows())?.live().plain();
        match (routine.block(), routine.reads().iter().map(dense).collect::<Option<SmallVec<[_; 4]>>>()) {
            (Some(block), Some(data)) if sum.is_exclusive() && !anomaly::is_on() => block.add_to(&data, sum),
            _ => Ok(false),
        }
        .map_err(|error| error.within(self.name(), Some("in the backward pass")))
    }

    fn run(&self, context: &FunctionContext, indexes: &[usize]) -> Result<Results> {
        let completed;
        let context = if self.call.declaration.collective {
            completed = context.with_real_douts(&self.call.outputs)?;
            &completed
        } else {
            context
        };
        let mut douts = SmallVec::<[&Tensor; 4]>::new();
        context.douts().iter().flatten().for_each(|dout| douts.push(dout));
        let floats = || context.douts().iter().zip(&self.call.outputs).filter(|(_, meta)| meta.dtype.has_gradient());
        let full = || self.full.as_ref().map_err(Clone::clone)?.routine();
        let has_rows = self.takes_rows() && douts.iter().any(|dout| dout.holds_rows());
        // The call may have been recorded before anomalies were being detected, so the rule is then expanded anew.
        let is_watched = anomaly::is_on();
        if !has_rows && !is_watched && indexes.len() == self.indexes.len() && floats().all(|(dout, _)| dout.is_some()) {
            return self.evaluate(full()?, context, &douts, indexes);
        }
        let inside = if is_watched { anomaly::scope_inside(self.name(), &self.call.scope) } else { Scope::current() };
        if let Some(narrow) = self.narrowed(context, indexes)? {
            let routine = narrow.routine()?;
            return inside.enter(|| self.evaluate(routine, context, &douts, indexes));
        }
        let filled =
            floats().map(|(dout, meta)| dout.clone().unwrap_or_else(|| Tensor::symbolic_zeros(meta.gradient())));
        let filled = filled.map(Tensor::without_rows).collect::<Result<Vec<_>>>()?;
        inside.enter(|| self.evaluate(full()?, context, &filled.iter().collect::<Vec<_>>(), indexes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Add, Div, Mul};
    use crate::primitive::{Erased, OpRef};

    fn recorded(primitive: &dyn Erased, indexes: &[usize]) -> FunctionContext {
        let inputs = [Tensor::scalar(2.0), Tensor::scalar(5.0)];
        let arrays = inputs.each_ref().map(|input| input.concrete().unwrap());
        let call = Call::on(OpRef { primitive, groups: &[1, 1] }, &arrays).unwrap();
        let out = Tensor::from_concrete(call.run(&arrays).unwrap().remove(0));
        let mut context = RuleBackward::of(&call, indexes).into_context(&inputs.each_ref(), &[out]);
        context.set_grad(0, Tensor::scalar(1.0)).unwrap();
        context
    }

    #[test]
    fn gradients_come_in_the_order_of_the_indexes() {
        let run = |indexes: &[usize]| {
            let context = recorded(&Mul, indexes);
            let gradients = context.function.as_ref().unwrap().run(&context, indexes).unwrap();
            gradients.into_iter().map(|gradient| gradient.unwrap().item().unwrap()).collect::<Vec<f64>>()
        };
        assert_eq!(run(&[1]), [2.0]);
        assert_eq!(run(&[1, 0]), [2.0, 5.0]);
    }

    #[test]
    fn only_what_the_rule_reads_is_saved() {
        let saved = |context: FunctionContext| {
            context.inputs.iter().chain(&context.outputs).map(Option::is_some).collect::<Vec<_>>()
        };
        assert_eq!(saved(recorded(&Add, &[0, 1])), [false, false, false]);
        assert_eq!(saved(recorded(&Mul, &[0])), [false, true, false]);
        assert_eq!(saved(recorded(&Div, &[1])), [false, true, true]);
    }
}
