//! Turns a graph into the body of a flow, and a body back into calls.

use std::sync::Arc;

use crate::engine::graph::{Action, specialize_to_differentiate};
use crate::ir::{Body, Code, Type};
use crate::operand::trace::{self, Role};
use crate::operand::trace_call;
use crate::plan::{Block, Call, Emitter, Reg, Statement};
use crate::rule::expander::trace_function;
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, Result, Tensor};

/// How deep flows nest. The rule of each expands that of the next, on the native stack.
const TALLEST: usize = 16;

/// Whether a loop or a branch that is traced now may be a flow.
///
/// The proof that a rule is linear, and the modes that look for faults, must see the calls inside.
pub(crate) fn is_allowed() -> bool {
    let scope = Scope::current();
    let is_watched = scope.detects_anomalies() || scope.has_strong_zeros() || !scope.simplifies();
    !is_watched
        && !matches!(trace::root(), Some(Role::Rule | Role::Composition))
        && !trace::is_inside(|flags| flags.keeps_calls)
}

fn is_plain(call: &Call) -> bool {
    let is_dense = |meta: &Abstract| matches!(meta.layout, Layout::Dense | Layout::Stack);
    let has_effects = call.declaration.effects || call.declaration.side_effect_backprop || call.declaration.collective;
    call.inputs.iter().chain(&call.outputs).all(is_dense)
        && !has_effects
        && call.scope.watch().is_none()
        && call.flow.as_ref().is_none_or(|flow| flow.height < TALLEST)
}

/// A block with the values and derivatives of `code`, which returns a tuple of tensors. It takes the captures and then
/// the parameters, which are like `metas`. There is none if more than plain calls on dense tensors is left.
pub(crate) fn straight(code: &Code, metas: &[Abstract]) -> Option<Block> {
    let Body::Graph(graph) = code.body() else { return None };
    let mut types = metas.iter().cloned().map(Type::Tensor);
    let function = Type::Closure(code.clone(), types.by_ref().take(graph.captures.len()).collect_cold());
    let program = specialize_to_differentiate(std::iter::once(function).chain(types).collect_cold()).ok()?;
    let [function] = &program.functions[..] else { return None };
    let [only] = &function.instructions[..] else { return None };
    let Action::Run(block) = &only.action else { return None };
    let is_dense = metas.iter().all(|meta| matches!(meta.layout, Layout::Dense | Layout::Stack));
    let is_all = only.result.leaves == function.result.leaves && block.statements.iter().all(|one| is_plain(&one.call));
    (is_dense && is_all).then_some(())?;

    let (mut emitter, mut statements) = (Emitter::apart(), Vec::new());
    let (given, mut names) = (emitter.unknowns(metas), vec![0; function.registers]);
    function.params.iter().zip(&given).for_each(|(reg, &name)| reg.iter().for_each(|&reg| names[reg as usize] = name));
    let read: Vec<Reg> = only.reads().map(|reg| names[reg as usize]).collect_cold();
    let mut computed = emitter.inline(block, &read, &mut statements).into_iter();
    let result = |ty: &Type| match ty {
        Type::Tensor(_) => computed.next(),
        Type::Zeros(meta) => Some(emitter.constant(Array::symbolic_zeros(meta.clone()))),
        _ => None,
    };
    let results: Vec<Reg> = function.result.ty.elements().into_iter().map(result).collect_cold::<Option<_>>()?;
    Some(Block::taking(&emitter, &given, statements, &results).0)
}

pub(super) type Function<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>;

/// The graph of a function that captures nothing.
pub(super) fn code_of(metas: &[Abstract], function: Function<'_>) -> Result<Code> {
    Ok(trace_function("body", metas, function)?.code)
}

/// [`straight`] for such a function.
pub(super) fn traced(metas: &[Abstract], function: Function<'_>) -> Result<Option<Block>> {
    Ok(straight(&code_of(metas, function)?, metas))
}

/// Adds the calls of a body to the graph that is being traced.
pub(super) fn replay(body: &Block, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut values = inputs.to_vec();
    values.extend(body.constants.iter().cloned().map(Tensor::from_concrete));
    for Statement { call, inputs, origin, .. } in &body.statements {
        values.extend(again(
            call,
            &inputs.iter().map(|&reg| &values[reg as usize]).collect_cold::<Vec<_>>(),
            origin.caller,
        )?);
    }
    Ok(body.outputs.iter().map(|&reg| values[reg as usize].clone()).collect_cold())
}

pub(super) fn again(
    call: &Arc<Call>,
    inputs: &[&Tensor],
    caller: crate::place::Caller,
) -> Result<crate::operand::Tensors> {
    call.scope.resume(|| trace_call(call.op.as_ref(), inputs, None, caller))
}

pub(super) fn outputs_of(body: &Block) -> Vec<Abstract> {
    body.outputs.iter().map(|&reg| body.abstract_of(reg).clone()).collect_cold()
}

/// The positions at which `mask` is true.
pub(super) fn positions(mask: &[bool]) -> Vec<usize> {
    crate::util::chosen(0.., mask)
}

pub(super) fn picked<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&at| items[at].clone()).collect_cold()
}
