//! The gradient of a flow: the flow again with what it must save, and then one that runs its bodies backwards.
//!
//! The first of those extends the flow itself, so a program that has both runs only that one.

use std::iter::repeat_n;

use super::body::{code_of, outputs_of, picked, positions, replay, traced};
use super::primitive::{active_outputs, call_flow};
use super::saved::{Access, saved};
use super::sums::{deep_product, terms};
use crate::engine::graph::k_transform;
use crate::ir::Kind;
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known};
use crate::plan::{Block, Control, Extension, Flow, Loop, Reg, Through, Trips};
use crate::primitive::Mask;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, Operand, Result, Tensor};

/// One request for gradients.
struct Pullback<'a> {
    flow: &'a Flow,
    inputs: &'a [Tensor],
    /// The inputs that get gradients.
    wanted: Vec<usize>,
    /// The outputs whose douts a body takes, and those of the flow.
    seeded: Vec<usize>,
    douts: Vec<Tensor>,
}

/// The gradient of each input, unless that of a body is more than straight code.
pub(super) fn pulled_back(
    flow: &Flow,
    needs: &[bool],
    inputs: &[Tensor],
    douts: &[Tensor],
) -> Result<Option<Vec<Tensor>>> {
    let active = active_outputs(flow, needs);
    let mut is_seeded: Mask =
        douts.iter().zip(&active).map(|(dout, &is_active)| is_active && !dout.is_symbolic_zero()).collect_cold();
    let reached = flow.needed_for(&is_seeded, Through::Gradients);
    let mut is_wanted: Mask =
        reached.iter().zip(needs).map(|(&is_reached, &is_needed)| is_reached && is_needed).collect_cold();
    if let Control::Loop(looping) = flow.control {
        (0..looping.carried).for_each(|at| [is_wanted[at], is_seeded[at]] = [reached[at] && active[at]; 2]);
    }
    let seeded = positions(&is_seeded);
    let pullback = Pullback { flow, inputs, wanted: positions(&is_wanted), douts: picked(douts, &seeded), seeded };
    let mut gradients: Vec<Tensor> = flow.inputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
    if pullback.wanted.is_empty() {
        return Ok(Some(gradients));
    }
    let passes = flow.bodies.iter().map(|body| pullback.both_passes(body)).collect_cold::<Result<Option<Vec<_>>>>()?;
    let Some(passes) = passes else { return Ok(None) };
    let found = without_overrides(|| match flow.control {
        Control::Branch => pullback.of_branch(&passes),
        Control::Loop(looping) => pullback.of_loop(looping, &passes[0]),
    })?;
    pullback.wanted.iter().zip(found).for_each(|(&at, gradient)| gradients[at] = gradient);
    Ok(Some(gradients))
}

fn registers(range: std::ops::Range<usize>) -> Vec<Reg> {
    range.map(|at| at as Reg).collect_cold()
}

/// A block of calls that are known to be plain.
fn rewired(metas: &[Abstract], function: super::body::Function<'_>) -> Result<Block> {
    traced(metas, function)?
        .ok_or_else(|| crate::error!(General, "the gradient of a loop or branch is not straight code"))
}

impl Pullback<'_> {
    /// A block from the inputs and the douts of a body to its outputs and the gradients.
    fn both_passes(&self, body: &Block) -> Result<Option<Block>> {
        let (count, results) = (body.inputs.len(), outputs_of(body));
        let code = code_of(&body.inputs, &mut |inputs| replay(body, inputs))?;
        let k = k_transform(&code, (0..count).map(|at| self.wanted.contains(&at)).collect_cold(), false)?;
        traced(&[&body.inputs[..], &picked(&results, &self.seeded)].concat(), &mut |all| {
            let pair = trace::call(&trace::push(Kind::Closure(k.clone()), [], Known::Anything)?, &all[..count])?;
            let mut douts: Vec<Tensor> = results.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
            let mut outputs = trace::items(&trace::item(&pair, 0, Known::Anything)?, &douts)?;
            self.seeded.iter().zip(&all[count..]).for_each(|(&at, dout)| douts[at] = dout.clone());
            let gradients = trace::call(&trace::item(&pair, 1, Known::Anything)?, [&trace::tuple(&douts)?])?;
            for &at in &self.wanted {
                outputs.push(trace::like(&trace::part(&gradients, at + 1)?, &all[at])?);
            }
            Ok(outputs)
        })
    }

    /// The outputs of the flow with these bodies, which give more than its own.
    fn forward(&self, bodies: Vec<Block>) -> Result<Vec<Tensor>> {
        let [inputs, outputs] = [&self.flow.inputs, &self.flow.outputs].map(|all| (0..all.len()).collect_cold());
        call_flow(
            Flow::new(self.flow.control, bodies, Some(Extension { of: self.flow.id, inputs, outputs })),
            self.inputs,
        )
    }

    fn of_branch(&self, arms: &[Block]) -> Result<Vec<Tensor>> {
        let (count, results) = (self.inputs.len(), self.flow.outputs.len());
        let access =
            || repeat_n(Access::AtHand, count).chain(repeat_n(Access::Backward, self.seeded.len())).collect_cold();
        let kept: Vec<Vec<Reg>> = arms.iter().map(|arm| saved(arm, access(), &arm.outputs[results..])).collect_cold();
        let metas = |arm: usize| kept[arm].iter().map(move |&reg| arms[arm].abstract_of(reg).clone());
        let (mut forward, mut backward) = (Vec::new(), Vec::new());
        for (index, arm) in arms.iter().enumerate() {
            let first = if index == 0 { 0 } else { kept[0].len() };
            let own = first..first + kept[index].len();
            let saving = arm.part(&registers(0..count), &[&arm.outputs[..results], &kept[index]].concat()).0;
            forward.push(rewired(&self.flow.inputs, &mut |inputs| {
                let (mut outputs, mut all) = (
                    replay(&saving, inputs)?,
                    Vec::from_iter(metas(0).chain(metas(1)).map(Array::zeros).map(Tensor::from)),
                );
                all.splice(own.clone(), outputs.drain(results..));
                Ok([outputs, all].concat())
            })?);
            let given = arm.inputs.len();
            let reading = arm.part(&[registers(0..given), kept[index].clone()].concat(), &arm.outputs[results..]).0;
            let takes: Vec<Abstract> = arm.inputs.iter().cloned().chain(metas(0)).chain(metas(1)).collect_cold();
            backward.push(rewired(&takes, &mut |all| {
                replay(&reading, &[&all[..given], &all[given..][own.clone()]].concat())
            })?);
        }
        let residuals = self.forward(forward)?.split_off(results);
        call_flow(Flow::new(Control::Branch, backward, None), &[self.inputs, &self.douts, &residuals].concat())
    }

    fn of_loop(&self, looping: Loop, both: &Block) -> Result<Vec<Tensor>> {
        let (count, results, first_shared) = (self.inputs.len(), self.flow.outputs.len(), looping.first_shared());
        // The gradients of carried values come first, then those of sliced ones, and then those of shared ones.
        let [carried, rowed] = [looping.carried, first_shared].map(|end| self.wanted.partition_point(|&at| at < end));
        let gradients = &both.outputs[results..];
        let shared = terms(both, &gradients[rowed..], matches!(looping.trips, Trips::Fixed(_)));
        let added = shared.iter().flat_map(|terms| &terms.added);
        let factors = shared.iter().flat_map(|terms| &terms.products).flat_map(|product| &product.inputs);
        let computed: Vec<Reg> = gradients[..rowed].iter().chain(factors).chain(added).copied().collect_cold();
        let access = repeat_n(Access::Forward, looping.carried)
            .chain(repeat_n(Access::AtHand, looping.sliced))
            .chain(repeat_n(Access::Invariant, count - first_shared))
            .chain(repeat_n(Access::Backward, self.seeded.len()));
        let kept = saved(both, access.collect_cold(), &computed);
        let saving = both.part(&registers(0..count), &[&both.outputs[..results], &kept].concat()).0;
        let forward = self.forward(vec![saving])?;

        // A loop with a condition counts its trips in its second carried value, and hands that on as a shared one.
        let (trips, counter) = match looping.trips {
            Trips::While => (Trips::Given, &forward[1..2]),
            known => (known, &forward[..0]),
        };
        let stacks =
            [&self.douts[carried..], &forward[results..], &self.inputs[looping.carried..first_shared]].concat();
        let given = [registers(count..both.inputs.len()), kept, registers(looping.carried..count)].concat();
        let reading = both.part(&given, &computed).0;
        let mut sums: Vec<Tensor> =
            self.wanted[rowed..].iter().map(|&at| Tensor::symbolic_zeros(self.flow.inputs[at].clone())).collect_cold();
        let state = carried + sums.len();
        let inputs = [&self.douts[..carried], &sums, &stacks, counter, &self.inputs[first_shared..]].concat();
        let mut takes = inputs.iter().map(Tensor::meta).collect_cold::<Result<Vec<_>>>()?;
        takes[state..][..stacks.len()].clone_from_slice(&reading.inputs[carried..][..stacks.len()]);
        let step = rewired(&takes, &mut |all| {
            let (rows, rest) = all[state..].split_at(stacks.len());
            let mut outputs = replay(&reading, &[&all[..carried], rows, &rest[counter.len()..]].concat())?;
            let mut added = outputs
                .split_off(computed.len() - shared.iter().map(|terms| terms.added.len()).sum::<usize>())
                .into_iter();
            let sum = |(sum, terms): (&Tensor, &super::sums::Terms<'_>)| {
                added.by_ref().take(terms.added.len()).try_fold(sum.clone(), crate::engine::eager::add_gradients)
            };
            let sums = all[carried..state].iter().zip(&shared).map(sum).collect_cold::<Result<Vec<_>>>()?;
            outputs.splice(carried..carried, sums);
            Ok(outputs)
        })?;
        let backward = Loop { trips, is_reversed: !looping.is_reversed, carried: state, sliced: stacks.len() };
        let mut found = call_flow(Flow::new(Control::Loop(backward), vec![step], None), &inputs)?;

        let factors = found.split_off(state + rowed - carried);
        let mut factors = factors.chunks(2);
        for ((sum, terms), total) in sums.iter_mut().zip(&shared).zip(found.drain(carried..state)) {
            *sum = if terms.added.is_empty() { sum.clone() } else { total };
            for (product, factors) in terms.products.iter().zip(&mut factors) {
                *sum = (&*sum + deep_product(product, factors)?).checked()?;
            }
        }
        Ok([found, sums].concat())
    }
}
