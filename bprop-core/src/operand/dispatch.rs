//! The one path of every call: to the graph that is being traced, or to the eager engine.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{InputList, State, Tensor, Tensors};
use crate::error::Caller;
use crate::expander::apply_passes;
use crate::graph::require_output_count;
use crate::inspect::{anomaly, place};
use crate::ir::trace::{self, Known};
use crate::ir::{Kind, Site};
use crate::plan::{Call, Mask, Shortcut, carries_gradient};
use crate::primitive::{Erased, Op, OpRef};
use crate::registry::Scope;
use crate::{Result, eager, error};

/// Applies a primitive. `outputs` is their number, where the caller knows it.
pub(crate) fn call(
    primitive: &dyn Erased,
    list: &mut InputList<'_>,
    always_traced: bool,
    outputs: Option<usize>,
    caller: Caller,
) -> Result<Tensors> {
    if let Some(error) = list.tensors().find_map(Tensor::error) {
        return Err(error.clone());
    }
    let declaration = primitive.declared();
    let blame = |error: crate::Error| error.within(declaration.name, None).at(caller);
    list.fit(declaration).map_err(blame)?;
    let mut inputs = SmallVec::<[&Tensor; 6]>::new();
    list.tensors().for_each(|tensor| inputs.push(tensor));
    let op = OpRef { primitive, groups: &list.groups };
    let run = || {
        if always_traced { trace_call(op, &inputs, outputs, caller) } else { dispatch(op, &inputs, outputs, caller) }
    };
    let results = if anomaly::is_on() { anomaly::watched(op, &inputs, caller, &run) } else { run() }?;
    outputs.map_or(Ok(()), |expected| require_output_count(results.len(), expected)).map_err(blame)?;
    Ok(results)
}

#[inline]
pub(crate) fn dispatch(op: OpRef<'_>, inputs: &[&Tensor], outputs: Option<usize>, caller: Caller) -> Result<Tensors> {
    let is_traced = |input: &&Tensor| matches!(input.state(), State::Traced(_));
    if inputs.iter().any(is_traced) || (trace::is_active() && op.declaration().effects) {
        trace_call(op, inputs, outputs, caller)
    } else {
        eager::apply(op, inputs, caller)
    }
}

/// Adds a call to the graph that is being traced.
pub(crate) fn trace_call(op: OpRef<'_>, inputs: &[&Tensor], outputs: Option<usize>, caller: Caller) -> Result<Tensors> {
    let declaration = op.declaration();
    let blame = |error: crate::Error| error.within(declaration.name, None).at(caller);
    if !trace::is_active() {
        return Err(blame(trace::escaped()));
    }
    if let Some(rewritten) = apply_passes(op, inputs)? {
        return Ok(rewritten);
    }
    let metas: Option<SmallVec<[_; 6]>> = inputs.iter().map(|input| input.known_meta()).collect();
    let (op, carries, known): (Op, Mask, Vec<Known>) = match metas.filter(|_| !declaration.shape_depends_on_data) {
        Some(metas) => {
            let call = Call::of(op, &metas).map_err(|error| error.at(caller))?;
            if let Some(results) = shortcut(&call, inputs) {
                return Ok(results);
            }
            // Equal calls then share one primitive, and the k-transform makes one wrapper for them all.
            (call.op.clone(), call.carries.clone(), call.outputs.iter().cloned().map(Known::Tensor).collect())
        }
        None => {
            let unknown = || blame(error!(Value, "the number of outputs depends on a shape known only at run time"));
            let count = declaration.output_count().or(outputs).ok_or_else(unknown)?;
            let mut carries: Mask = op
                .owners()
                .zip(inputs)
                .map(|(owner, input)| carries_gradient(declaration, owner, input.known_meta()))
                .collect();
            carries.resize(inputs.len(), false);
            (op.to_owned(), carries, vec![Known::SomeTensor; count])
        }
    };
    let site = Site { op, carries, scope: Scope::current(), caller, place: place::current() };
    trace::push_many(Kind::Primitive(Arc::new(site)), inputs.iter().copied(), known.into_iter()).map_err(blame)
}

/// The results of a call that symbolic zeros make needless.
#[inline]
pub(crate) fn shortcut(call: &Call, inputs: &[&Tensor]) -> Option<Tensors> {
    Some(match call.shortcut(|position| inputs[position].is_symbolic_zero())? {
        Shortcut::Zeros => call.outputs.iter().cloned().map(Tensor::symbolic_zeros).collect(),
        Shortcut::Input(position) => smallvec![inputs[position].clone()],
    })
}
