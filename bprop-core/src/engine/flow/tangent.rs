//! The forward derivative of a flow: the same flow, with a tangent beside each value that moves.

use super::body::{code_of, outputs_of, picked, positions, replay, traced};
use super::primitive::{active_outputs, call_flow};
use crate::plan::{Control, Extension, Flow, Loop};
use crate::primitive::Mask;
use crate::rule::expander::meaning;
use crate::util::CollectCold;
use crate::{Result, Tensor};

/// The items of each group, followed by those of `others` that are `chosen` in it. The groups end at `ends`.
fn interleaved<T: Clone>(items: &[T], others: &[T], chosen: &[usize], ends: &[usize]) -> Vec<T> {
    let (mut all, mut start) = (Vec::new(), 0);
    for &end in ends {
        all.extend_from_slice(&items[start..end]);
        all.extend(chosen.iter().filter(|at| (start..end).contains(at)).map(|&at| others[at].clone()));
        start = end;
    }
    all
}

/// Where `interleaved` puts each of the items, and each of the others that are chosen.
fn places(chosen: &[usize], ends: &[usize]) -> [Vec<usize>; 2] {
    let count = ends.last().copied().unwrap_or(0);
    let order = interleaved(&vec![false; count], &vec![true; count], chosen, ends);
    [positions(&order.iter().map(|is_other| !is_other).collect_cold::<Vec<_>>()), positions(&order)]
}

/// The tangent of each output, unless that of a body is more than straight code.
pub(super) fn pushed_forward(flow: &Flow, inputs: &[Tensor], tangents: &[Tensor]) -> Result<Option<Vec<Tensor>>> {
    let mut moves: Mask = tangents.iter().map(|tangent| !tangent.is_symbolic_zero()).collect_cold();
    let active = active_outputs(flow, &moves);
    let (carried, first_shared) = match flow.control {
        Control::Branch => (0, 0),
        Control::Loop(looping) => (looping.carried, looping.first_shared()),
    };
    moves[..carried].copy_from_slice(&active[..carried]);
    let (moving, active) = (positions(&moves), positions(&active));
    let (input_ends, output_ends) = ([carried, first_shared, inputs.len()], [carried, flow.outputs.len()]);
    let ([input_places, tangent_places], [output_places, result_places]) =
        (places(&moving, &input_ends), places(&active, &output_ends));

    let mut bodies = Vec::new();
    for body in &flow.bodies {
        let (code, results) = (code_of(&body.inputs, &mut |inputs| replay(body, inputs))?, outputs_of(body));
        let mut both = |all: &[Tensor]| {
            let mut tangents: Vec<Tensor> = body.inputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
            moving.iter().zip(&tangent_places).for_each(|(&at, &place)| tangents[at] = all[place].clone());
            let [outputs, tangents] = meaning::with_tangents(&code, &picked(all, &input_places), &tangents, &results)?;
            Ok(interleaved(&outputs, &tangents, &active, &output_ends))
        };
        let Some(body) = traced(&interleaved(&body.inputs, &body.inputs, &moving, &input_ends), &mut both)? else {
            return Ok(None);
        };
        bodies.push(body);
    }
    let with_tangents = |end: usize| end + moving.partition_point(|&at| at < end);
    let control = match flow.control {
        Control::Branch => Control::Branch,
        Control::Loop(looping) => Control::Loop(Loop {
            carried: with_tangents(carried),
            sliced: with_tangents(first_shared) - with_tangents(carried),
            ..looping
        }),
    };
    let extension = Extension { of: flow.id, inputs: input_places, outputs: output_places };
    let all =
        call_flow(Flow::new(control, bodies, Some(extension)), &interleaved(inputs, tangents, &moving, &input_ends))?;
    let mut results: Vec<Tensor> = flow.outputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
    active.iter().zip(result_places).for_each(|(&at, place)| results[at] = all[place].clone());
    Ok(Some(results))
}
