//! Runs a call, one level of differentiation at a time.

use std::sync::Arc;

use smallvec::SmallVec;

use super::backward::RuleBackward;
use super::replay::{is_checkpointed, log_call};
use super::{Level, record};
use crate::engine::graph::Results;
use crate::operand::{Link, State, Tensors, shortcut, trace_call};
use crate::place::Caller;
use crate::plan::{Block, Call, Composition};
use crate::primitive::Mask;
use crate::primitive::OpRef;
use crate::rule::anomaly;
use crate::rule::expander::expand_tangent;
use crate::value::{Array, Arrays};
use crate::{Abstract, Result, Tensor};

type TensorRefs<'a> = SmallVec<[&'a Tensor; 6]>;

#[inline]
fn tensors(mut arrays: Arrays) -> Tensors {
    let mut tensors = Tensors::new();
    if let [_] = arrays[..] {
        tensors.push(Tensor::from_concrete(arrays.swap_remove(0)));
    } else {
        tensors.extend(arrays.into_iter().map(Tensor::from_concrete));
    }
    tensors
}

#[inline]
fn data_of<'a>(inputs: &[&'a Tensor]) -> Result<SmallVec<[&'a Array; 6]>> {
    let mut data = SmallVec::new();
    for input in inputs {
        data.push(input.concrete()?);
    }
    Ok(data)
}

#[inline]
pub(crate) fn apply(op: OpRef<'_>, inputs: &[&Tensor], caller: Caller) -> Result<Tensors> {
    let data = data_of(inputs)?;
    Call::on(op, &data).and_then(|call| apply_call(&call, inputs, &data, caller)).map_err(|error| error.at(caller))
}

#[inline]
fn run(call: &Arc<Call>, data: &[&Array]) -> Result<Tensors> {
    let results = call.run(data)?;
    if is_checkpointed() {
        log_call(call, data, &results);
    }
    Ok(tensors(results))
}

fn apply_call(call: &Arc<Call>, inputs: &[&Tensor], data: &[&Array], caller: Caller) -> Result<Tensors> {
    if let Some(results) = shortcut(call, inputs) {
        return Ok(results);
    }
    let mut newest: Option<&Level> = None;
    for input in inputs {
        if let State::Tracked(layer) = input.state()
            && newest.is_none_or(|level| level.id() < layer.level.id())
        {
            newest = Some(&layer.level);
        }
    }
    let Some(level) = newest else { return run(call, data) };

    let (mut inner, mut indexes) = (TensorRefs::new(), SmallVec::<[usize; 4]>::new());
    let (mut edges, mut tangents) = (SmallVec::new(), TensorRefs::new());
    for (position, input) in inputs.iter().enumerate() {
        match input.state() {
            State::Tracked(layer) if layer.level == *level => {
                inner.push(&layer.inner);
                if call.carries[position] {
                    indexes.push(position);
                    match &layer.link {
                        Link::Taped(edge) => edges.push(edge.clone()),
                        Link::Tangent(tangent) => tangents.push(tangent),
                    }
                }
            }
            _ => inner.push(input.live()),
        }
    }
    if let Some(composition) = &call.composition
        && let Some(block) = &composition.block
        && !edges.is_empty()
        && RuleBackward::of(call, &indexes).is_opened
    {
        return opened(composition, block, inputs).map_err(|error| error.within(call.declaration.name, None));
    }
    let is_plain = inner.iter().all(|input| input.plain().is_some());
    let mut outputs = if is_plain { run(call, data)? } else { apply_call(call, &inner, data, caller)? };
    if indexes.is_empty() || !call.outputs.iter().any(Abstract::is_differentiable) {
        return Ok(outputs);
    }
    if edges.is_empty() {
        return Ok(with_tangents(level, call, &inner, outputs, (&indexes, &tangents), caller));
    }
    let context = RuleBackward::of(call, &indexes).into_context(&inner, &outputs);
    if call.declaration.collective {
        level.record_collective(context, edges, &mut outputs, caller);
    } else {
        record(level, context, edges, &mut outputs, caller);
    }
    Ok(outputs)
}

/// Makes the calls of a composition one by one, so that the tape saves what lies between them.
#[cold]
fn opened(composition: &Composition, block: &Block, inputs: &[&Tensor]) -> Result<Tensors> {
    let read: TensorRefs<'_> = composition.reads.iter().map(|&position| inputs[position]).collect();
    let mut computed = interpret(block, &read)?.into_iter().flatten();
    let output = |zeros: &Option<Array>| zeros.clone().map(Tensor::from_concrete).or_else(|| computed.next());
    Ok(composition.zeros.iter().filter_map(output).collect())
}

/// A forward derivative that fails leaves its error in the tangents, to be raised only if one of them is wanted.
fn with_tangents(
    level: &Level,
    call: &Call,
    inputs: &[&Tensor],
    outputs: Tensors,
    (indexes, tangents): (&[usize], &[&Tensor]),
    caller: Caller,
) -> Tensors {
    let mut moving = Mask::from_elem(false, inputs.len());
    indexes.iter().for_each(|&index| moving[index] = true);
    let leaves: TensorRefs<'_> =
        inputs[..call.tensors().len()].iter().copied().chain(&outputs).chain(tangents.iter().copied()).collect();
    let pushed = expand_tangent(call, &moving).and_then(|expansion| {
        let routine = expansion.routine()?;
        let read: TensorRefs<'_> = routine.reads().iter().map(|&leaf| leaves[leaf]).collect();
        anomaly::inside(call.declaration.name, || routine.run(&read))
    });
    let attach = |(index, (output, meta)): (usize, (&Tensor, &Abstract))| {
        let tangent = pushed
            .as_ref()
            .map_or_else(|error| Some(Tensor::failed(error.clone().at(caller))), |all| all[index].clone());
        match tangent.filter(|tangent| meta.is_differentiable() && !tangent.is_symbolic_zero()) {
            Some(tangent) => output.clone().layered(level, Link::Tangent(tangent)),
            None => output.clone(),
        }
    };
    outputs.iter().zip(&call.outputs).enumerate().map(attach).collect()
}

/// Runs a block's fused plan, or its statements one by one if an input is more than plain data.
#[inline]
pub(crate) fn run_block(block: &Block, inputs: &[&Tensor], consumes: bool) -> Result<Results> {
    let mut results = Results::new();
    run_block_into(block, inputs, consumes, &mut results).map(|()| results)
}

/// [`run_block`] into an empty list.
#[inline(always)]
pub(crate) fn run_block_into(
    block: &Block,
    inputs: &[&Tensor],
    mut consumes: bool,
    results: &mut Results,
) -> Result<()> {
    let (mut data, mut arrays) = (SmallVec::<[&Array; 8]>::new(), Arrays::new());
    for input in inputs {
        // Others may hold the layer of a level that has ended, and the data through it.
        let array = input.plain().or_else(|| (consumes = false, input.live().plain()).1);
        let Some(array) = array else { return interpret(block, inputs).map(|all| *results = all) };
        data.push(array);
    }
    block.run_into(&data, consumes, &mut arrays)?;
    arrays.drain(..).for_each(|array| results.push(Some(Tensor::from_concrete(array))));
    Ok(())
}

fn interpret(block: &Block, inputs: &[&Tensor]) -> Result<Results> {
    let mut values: SmallVec<[Tensor; 16]> = inputs.iter().copied().cloned().collect();
    values.extend(block.constants.iter().cloned().map(Tensor::from_concrete));
    for statement in &block.statements {
        let operands: TensorRefs<'_> = statement.inputs.iter().map(|&reg| &values[reg as usize]).collect();
        let (call, caller) = (&statement.call, statement.origin.caller);
        let results = if let Some(&failed) = operands.iter().find(|operand| operand.error().is_some()) {
            Tensors::from_elem(failed.clone(), call.outputs.len())
        } else if let Ok(data) = data_of(&operands) {
            call.scope
                .resume(|| apply_call(call, &operands, &data, caller))
                .map_err(|error| statement.origin.blame(error))?
        } else {
            call.scope.resume(|| trace_call(call.op.as_ref(), &operands, None, caller))?
        };
        drop(operands);
        values.extend(results);
    }
    Ok(block.outputs.iter().map(|&reg| Some(values[reg as usize].clone())).collect())
}
