//! A flow for a batch whose examples all go the same way: the same flow, with batched bodies.

use std::sync::Arc;

use super::body::{positions, traced};
use super::primitive::call_flow;
use crate::engine::batch::{Batched, MoveAxis, Unbatchable, of_batch, replay_keeping_rules};
use crate::plan::{Control, Flow, Loop, Through, Trips};
use crate::primitive::Mask;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, Primitive, Result, Tensor};

/// Nothing if the examples may go different ways, and each can run on its own.
pub(crate) fn batched_flow(flow: &Arc<Flow>, inputs: &[Batched]) -> Result<Option<Vec<Batched>>> {
    let count = inputs[0].count;
    let differs =
        |kept: Mask| positions(&flow.needed_for(&kept, Through::Values)).iter().any(|&at| !inputs[at].is_shared);
    let outputs = 0..flow.outputs.len();
    let gives: Mask =
        outputs.clone().map(|output| differs(outputs.clone().map(|at| at == output).collect_cold())).collect_cold();
    let diverges = differs(outputs.clone().map(|_| false).collect_cold());
    let is_stack = |meta: &Abstract| meta.layout == Layout::Stack;
    if flow.outputs.iter().zip(&gives).any(|(meta, &is_batched)| is_stack(meta) && is_batched) {
        return Err(Unbatchable::because("`vmap` cannot stack what a `while_loop` saves for each example"));
    }
    if diverges {
        return Ok(None);
    }
    let (carried, first_shared) = match flow.control {
        Control::Branch => (0, 0),
        Control::Loop(looping) => (looping.carried, looping.first_shared()),
    };
    let takes: Mask =
        (0..inputs.len()).map(|at| if at < carried { gives[at] } else { !inputs[at].is_shared }).collect_cold();
    let mut bodies = Vec::new();
    for body in &flow.bodies {
        let meta =
            |(meta, &is_batched): (&Abstract, &bool)| if is_batched { of_batch(meta, count) } else { meta.clone() };
        let mut batched = |all: &[Tensor]| {
            let input = |(tensor, &is_batched): (&Tensor, &bool)| Batched {
                tensor: tensor.clone(),
                count,
                is_shared: !is_batched,
            };
            let results =
                replay_keeping_rules(body, &all.iter().zip(&takes).map(input).collect_cold::<Vec<_>>(), count)?;
            results.iter().zip(&gives).map(|(result, &is_batched)| in_form(result, is_batched)).collect_cold()
        };
        let Some(body) = traced(&body.inputs.iter().zip(&takes).map(meta).collect_cold::<Vec<_>>(), &mut batched)?
        else {
            return Ok(None);
        };
        bodies.push(body);
    }
    // A loop takes its rows along the first axis, so the examples lie along the second.
    let has_rows = matches!(flow.control, Control::Loop(Loop { trips: Trips::Fixed(_), .. }));
    let swapped =
        |x: Tensor, swaps: bool| if swaps && has_rows { MoveAxis { from: 0, to: 1 }.call(x) } else { x }.checked();
    let input =
        |at: usize| swapped(in_form(&inputs[at], takes[at])?, takes[at] && (carried..first_shared).contains(&at));
    let results = call_flow(
        Flow::new(flow.control, bodies, None),
        &(0..inputs.len()).map(input).collect_cold::<Result<Vec<_>>>()?,
    )?;
    let output = |(at, result): (usize, Tensor)| {
        Ok(Batched { tensor: swapped(result, gives[at] && at >= carried)?, count, is_shared: !gives[at] })
    };
    results.into_iter().enumerate().map(output).collect_cold::<Result<_>>().map(Some)
}

fn in_form(value: &Batched, is_batched: bool) -> Result<Tensor> {
    match (is_batched, value.shared()) {
        (true, _) => value.stacked().checked(),
        (false, Some(shared)) => Ok(shared.clone()),
        (false, None) => Err(Unbatchable::because("`vmap` cannot tell which values of a loop or branch are shared")),
    }
}
