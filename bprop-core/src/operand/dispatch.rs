//! The one path of every call: to the graph that is being traced, or to the eager engine.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{InputList, State, Tensor, Tensors};
use crate::engine::eager;
use crate::engine::graph::require_output_count;
use crate::ir::{Kind, Site};
use crate::operand::captures;
use crate::operand::context::PLACE;
use crate::operand::trace::{self, Known};
use crate::place::Caller;
use crate::plan::{Call, Shortcut, carries_gradient};
use crate::primitive::Mask;
use crate::primitive::{Erased, Op, OpRef};
use crate::rule::expander::apply_passes;
use crate::rule::{anomaly, storage, strong_zeros};
use crate::scope::Scope;
use crate::value::Layout;
use crate::{Abstract, Result, error};

/// Applies a primitive. `outputs` is their number, where the caller knows it.
pub(crate) fn call(
    primitive: &dyn Erased,
    list: &mut InputList<'_>,
    always_traced: bool,
    outputs: Option<usize>,
    caller: Caller,
) -> Result<Tensors> {
    if !always_traced
        && outputs.is_none_or(|count| count == 1)
        && let Some(only) = eager::apply_quickly(primitive, list, caller)
    {
        return Ok(smallvec![only?]);
    }
    if let Some(error) = list.tensors().find_map(Tensor::error) {
        return Err(error.clone());
    }
    let declaration = primitive.declared();
    let blame = |error: crate::Error| error.within(declaration.name, None).at(caller);
    list.fit(declaration).map_err(blame)?;
    let mut inputs = SmallVec::<[&Tensor; 6]>::new();
    list.tensors().for_each(|tensor| inputs.push(tensor));
    let op = OpRef { primitive, groups: &list.groups };
    let emit = |op: OpRef<'_>, inputs: &[&Tensor]| {
        if always_traced { trace_call(op, inputs, outputs, caller) } else { dispatch(op, inputs, outputs, caller) }
    };
    let run = || match declaration.shape_depends_on_data.then(|| in_other_dtypes(op, &inputs, &emit)).flatten() {
        Some(results) => results.map_err(blame),
        None => emit(op, &inputs),
    };
    let results = if anomaly::is_on() { anomaly::watched(op, &inputs, caller, &run) } else { run() }?;
    outputs.map_or(Ok(()), |expected| require_output_count(results.len(), expected)).map_err(blame)?;
    Ok(results)
}

/// [`dispatch`] of a call that has not come through [`call`], in any dtypes that that takes.
pub(crate) fn dispatch_adapted(op: OpRef<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().collect();
    let emit = |op: OpRef<'_>, inputs: &[&Tensor]| dispatch(op, inputs, None, None);
    let adapted = op.declaration().shape_depends_on_data.then(|| in_other_dtypes(op, &inputs, &emit)).flatten();
    adapted.unwrap_or_else(|| emit(op, &inputs)).map(Tensors::into_vec)
}

/// A call whose shapes depend on data, if it does not take its inputs as they are stored. No composition can stand
/// for such a call, so the calls that it is made of are made here.
#[cold]
fn in_other_dtypes(op: OpRef<'_>, inputs: &[&Tensor], emit: storage::Emit<'_>) -> Option<Result<Tensors>> {
    let metas: Vec<Abstract> = inputs.iter().map(example_of).collect::<Option<_>>()?;
    let stored = metas.iter().map(Abstract::dtype).find(|dtype| dtype.is_storage())?;
    by_example(op, inputs).is_none().then(|| {
        let inputs: Vec<Tensor> = inputs.iter().copied().cloned().collect();
        storage::adapted(op, &inputs, &metas, emit, error!(Type, "does not take {stored}"))
    })
}

fn example_of(input: &&Tensor) -> Option<Abstract> {
    match input.known() {
        Known::Tensor(meta) | Known::Varying(meta) if meta.layout == Layout::Dense => Some(meta),
        _ => None,
    }
}

#[inline]
pub(crate) fn dispatch(op: OpRef<'_>, inputs: &[&Tensor], outputs: Option<usize>, caller: Caller) -> Result<Tensors> {
    let is_traced = |input: &&Tensor| matches!(input.state(), State::Traced(_));
    let is_tracing = trace::is_active();
    if inputs.iter().any(is_traced) || (is_tracing && op.declaration().effects) {
        return trace_call(op, inputs, outputs, caller);
    }
    if is_tracing {
        inputs.iter().filter_map(|input| input.concrete().ok()).for_each(captures::note);
    }
    eager::apply(op, inputs, caller)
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
    let push = |op: Op, carries: Mask, known: Vec<Known>| {
        let site = Site { op, carries, scope: Scope::current(), caller, place: PLACE.get() };
        trace::push_many(Kind::Primitive(Arc::new(site)), &mut inputs.iter().copied(), &mut known.into_iter())
            .map_err(blame)
    };
    match metas.filter(|_| !declaration.shape_depends_on_data) {
        Some(metas) => {
            let call = Call::of(op, &metas).map_err(|error| error.at(caller))?;
            if let Some(results) = shortcut(&call, inputs) {
                return Ok(results);
            }
            call.count_effect();
            // Equal calls then share one primitive, and the k-transform makes one wrapper for them all.
            let results =
                push(call.op.clone(), call.carries.clone(), call.outputs.iter().cloned().map(Known::Tensor).collect())?;
            if call.scope.has_strong_zeros() { strong_zeros::guarded(&call, inputs, results) } else { Ok(results) }
        }
        None => {
            let unknown = || blame(error!(Value, "the number of outputs depends on a shape known only at run time"));
            let count = declaration.output_count().or(outputs).ok_or_else(unknown)?;
            let mut carries: Mask =
                op.owners().zip(inputs).map(|(owner, input)| carries_gradient(owner, input.known_meta())).collect();
            carries.resize(inputs.len(), false);
            if declaration.effects {
                crate::observer::count_effect();
            }
            let known = by_example(op, inputs).filter(|known| known.len() == count);
            push(op.to_owned(), carries, known.unwrap_or_else(|| vec![Known::SomeTensor; count]))?
                .iter()
                .map(|output| trace::assumed(output).map_err(blame))
                .collect()
        }
    }
}

/// What is known of the outputs of a call whose shapes depend on data, from the call on example data.
///
/// The dtypes are those of the example. So is a rank of 0 that a kernel has reduced its inputs to.
fn by_example(op: OpRef<'_>, inputs: &[&Tensor]) -> Option<Vec<Known>> {
    let metas: Vec<Abstract> = inputs.iter().map(example_of).collect::<Option<_>>()?;
    if op.declaration().shape_depends_on_data {
        let ones: Vec<Tensor> = metas.iter().map(|meta| Tensor::ones(meta.dtype, &meta.shape)).collect();
        let data = inputs.iter().zip(&ones).map(|(input, ones)| input.concrete().or_else(|_| ones.concrete()).ok());
        let call = Call::on(op, &data.collect::<Option<Vec<_>>>()?).ok()?;
        return Some(call.outputs.iter().cloned().map(Known::Varying).collect());
    }
    let call = Call::of(op, &metas.iter().collect::<Vec<_>>()).ok()?;
    let reduces =
        !call.is_view() && inputs.iter().zip(&metas).all(|(x, meta)| meta.rank() > 0 || x.known_meta().is_some());
    let known =
        |meta: &Abstract| if reduces && meta.rank() == 0 { Known::Tensor } else { Known::Varying }(meta.clone());
    Some(call.outputs.iter().map(known).collect())
}

/// The results of a call that symbolic zeros make needless.
#[inline]
pub(crate) fn shortcut(call: &Call, inputs: &[&Tensor]) -> Option<Tensors> {
    Some(match call.shortcut(|position| inputs[position].is_symbolic_zero())? {
        Shortcut::Zeros => call.outputs.iter().cloned().map(Tensor::symbolic_zeros).collect(),
        Shortcut::Input(position) => smallvec![inputs[position].clone()],
    })
}
