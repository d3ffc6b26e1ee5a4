//! The commonest eager call, without the lists that the others need: element-wise, with one output, on at most one tape.

use smallvec::SmallVec;

use super::backward::RuleBackward;
use super::record::taped;
use super::{Edge, Level};
use crate::operand::context::is_plainly_eager;
use crate::operand::{InputList, Link, State};
use crate::place::Caller;
use crate::plan::Call;
use crate::primitive::{Erased, OpRef};
use crate::value::Array;
use crate::{Result, Tensor};

const MOST_INPUTS: usize = 3;

/// Nothing if the call is of any other kind, or would fail before it runs.
#[inline]
pub(crate) fn apply_quickly(
    primitive: &dyn Erased,
    list: &mut InputList<'_>,
    caller: Caller,
) -> Option<Result<Tensor>> {
    let declaration = primitive.declared();
    let count = declaration.inputs.len();
    let is_simple =
        declaration.elementwise && declaration.outputs.len() == 1 && !declaration.effects && !declaration.collective;
    (is_simple && count <= MOST_INPUTS && list.is_one_each(count) && is_plainly_eager()).then_some(())?;
    list.tensors().all(|input| input.plain().is_some() || matches!(input.state(), State::Tracked(_))).then_some(())?;
    list.fit(declaration).ok()?;

    let first = list.tensors().next()?;
    let (mut inner, mut edges, mut level) = ([first; MOST_INPUTS], [None::<&Edge>; MOST_INPUTS], None::<&Level>);
    for (at, input) in list.tensors().enumerate() {
        inner[at] = match input.state() {
            State::Tracked(layer)
                if let Link::Taped(edge) = &layer.link
                    && *level.get_or_insert(&layer.level) == &layer.level =>
            {
                edges[at] = Some(edge);
                &layer.inner
            }
            _ => input,
        };
    }
    let mut data: [&Array; MOST_INPUTS] = [inner[0].plain()?; MOST_INPUTS];
    (1..count).try_for_each(|at| inner[at].plain().map(|array| data[at] = array))?;
    let call = Call::on(OpRef { primitive, groups: &list.groups }, &data[..count]).ok()?;
    let output = match call.run_for_one(&data[..count]) {
        Ok(array) => Tensor::from_concrete(array),
        Err(error) => return Some(Err(error.at(caller))),
    };
    let (mut indexes, mut carried) = ([0; MOST_INPUTS], SmallVec::new());
    for at in (0..count).filter(|&at| call.carries[at]) {
        indexes[carried.len()] = at;
        edges[at].into_iter().for_each(|edge| carried.push(edge.clone()));
    }
    let Some(level) = level.filter(|_| !carried.is_empty() && call.outputs[0].is_differentiable()) else {
        return Some(Ok(output));
    };
    let context =
        RuleBackward::of(&call, &indexes[..carried.len()]).into_context(&inner[..count], std::slice::from_ref(&output));
    Some(Ok(taped(level, context, carried, output, caller)))
}
