//! Makes a flow of a loop or a branch whose functions have been traced, if they are straight code.

use super::outcome::{TracedFunction, as_one_call};
use crate::engine::flow::{self, call_flow, straight};
use crate::ir::{Code, Flags};
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known, Role};
use crate::plan::{Block, Control, Flow, Loop, Reg, Trips};
use crate::util::{CollectCold, sort_by_key};
use crate::value::Layout;
use crate::{Abstract, DType, Result, Tensor};

/// A function of lists of tensors.
pub(super) type Flat = TracedFunction<Vec<Tensor>>;
pub(super) type OnLists<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>;

pub(super) fn traced(name: &str, takes: &[Known], body: OnLists<'_>) -> Result<Flat> {
    let parameters = || takes.iter().cloned().map(trace::param).collect_cold::<Result<Vec<_>>>();
    TracedFunction::of(name, Role::Nested, Flags::default(), || body(&parameters()?))
}

fn dense(tensors: &[Tensor]) -> Option<Vec<Abstract>> {
    tensors.iter().map(|tensor| tensor.known_meta().filter(|meta| meta.layout == Layout::Dense).cloned()).collect_cold()
}

/// A body that takes the parameters, and then the captures.
fn body(code: &Code, captured: &[Tensor], parameters: &[Abstract], results: &[Tensor]) -> Option<Block> {
    dense(results).filter(|_| flow::is_allowed())?;
    let block = straight(code, &[&dense(captured)?, parameters].concat())?;
    let order: Vec<Reg> =
        (captured.len()..block.inputs.len()).chain(0..captured.len()).map(|at| at as Reg).collect_cold();
    Some(block.part(&order, &block.outputs).0)
}

/// The examples of a batch may go different ways, which only the machine can follow.
fn can_decide(condition: &Tensor) -> bool {
    condition.known_meta() == Some(&Abstract::new(DType::Bool, [])) && !trace::is_inside(|flags| flags.batched)
}

pub(super) fn branch(condition: &Tensor, arms: [&Flat; 2]) -> Result<Option<Vec<Tensor>>> {
    let mut inputs = vec![condition.clone()];
    for captured in arms.iter().flat_map(|arm| &arm.captured) {
        inputs.extend((!inputs.iter().any(|known| known.is(captured))).then(|| captured.clone()));
    }
    let Some(metas) = dense(&inputs).filter(|_| can_decide(condition)) else { return Ok(None) };
    let widened = |arm: &Flat| {
        let position = |captured: &Tensor| inputs.iter().position(|known| known.is(captured));
        let read = arm.captured.iter().map(position).collect_cold::<Option<Vec<_>>>()?;
        Some(body(&arm.code, &arm.captured, &[], &arm.result)?.widened(&metas, &read))
    };
    let Some(bodies) = arms.into_iter().map(widened).collect_cold::<Option<Vec<Block>>>() else { return Ok(None) };
    // What both arms only hand on is then seen to be unchanged by a loop around them.
    let is_handed_on = |(&a, &b): (&Reg, &Reg)| (a == b && (a as usize) < inputs.len()).then_some(a as usize);
    let same: Vec<Option<usize>> = bodies[0].outputs.iter().zip(&bodies[1].outputs).map(is_handed_on).collect_cold();
    let bodies = bodies.iter().map(|body| computing(body, &Vec::from_iter(0..inputs.len()), &same)).collect_cold();
    with_inputs(call_flow(Flow::new(Control::Branch, bodies, None), &inputs)?, &same, &inputs)
}

/// A body with its inputs in another order, and without the outputs that are the `same` as an input.
fn computing(body: &Block, order: &[usize], same: &[Option<usize>]) -> Block {
    let outputs = body.outputs.iter().zip(same).filter(|(_, same)| same.is_none()).map(|(&reg, _)| reg);
    body.part(&order.iter().map(|&at| at as Reg).collect_cold::<Vec<_>>(), &outputs.collect_cold::<Vec<_>>()).0
}

/// All the results, given those that are not the `same` as an input.
fn with_inputs(computed: Vec<Tensor>, same: &[Option<usize>], inputs: &[Tensor]) -> Result<Option<Vec<Tensor>>> {
    let mut computed = computed.into_iter();
    let result = |same: &Option<usize>| same.map_or_else(|| computed.next(), |at| Some(inputs[at].clone()));
    as_one_call(|| same.iter().filter_map(result).collect_cold::<Vec<_>>()).map(Some)
}

/// A carried value that no trip changes becomes a shared one, which a gradient does not save for each trip.
fn looped(looping: Loop, step: &Block, inputs: &[Tensor]) -> Result<Option<Vec<Tensor>>> {
    let is_unchanged = |at: usize| at < looping.carried && step.outputs[at] as usize == at;
    let same: Vec<Option<usize>> = (0..step.outputs.len()).map(|at| is_unchanged(at).then_some(at)).collect_cold();
    let mut order = Vec::from_iter(0..inputs.len());
    sort_by_key(&mut order, |&at| is_unchanged(at));
    let control = Control::Loop(Loop { carried: looping.carried - same.iter().flatten().count(), ..looping });
    let ordered: Vec<Tensor> = order.iter().map(|&at| inputs[at].clone()).collect_cold();
    with_inputs(call_flow(Flow::new(control, vec![computing(step, &order, &same)], None), &ordered)?, &same, inputs)
}

/// `step` takes the state and one row of each of `xs`, and gives the next state and its own rows.
pub(super) fn scan(initial: &[Tensor], xs: &[Tensor], length: usize, step: &Flat) -> Result<Option<Vec<Tensor>>> {
    let looping = Loop { trips: Trips::Fixed(length), is_reversed: false, carried: initial.len(), sliced: xs.len() };
    let inputs = [initial, xs].concat();
    let Some(mut takes) = dense(&inputs) else { return Ok(None) };
    takes[initial.len()..].iter_mut().for_each(|x| *x = x.with_shape(&x.shape[1..]));
    let Some(block) = body(&step.code, &step.captured, &takes, &step.result) else { return Ok(None) };
    looped(looping, &block, &[inputs, step.captured.clone()].concat())
}

/// The loop carries its condition and the number of its trips before the state.
pub(super) fn while_loop(initial: &[Tensor], goes_on: &Flat, step: &Flat) -> Result<Option<Vec<Tensor>>> {
    let (condition, first_count) = (&goes_on.result[0], Tensor::scalar(0i64));
    let takes = dense(&[&[condition.clone(), first_count.clone()], initial].concat());
    let Some(takes) = takes.filter(|_| can_decide(condition) && flow::is_allowed()) else { return Ok(None) };
    let trip =
        traced("while_loop", &takes.iter().cloned().map(Known::Tensor).collect_cold::<Vec<_>>(), &mut |state| {
            let next = step.call(&state[2..])?;
            Ok([goes_on.call(&next)?, vec![without_overrides(|| &state[1] + 1i64)], next].concat())
        })?;
    let Some(block) = body(&trip.code, &trip.captured, &takes, &trip.result) else { return Ok(None) };
    let looping = Loop { trips: Trips::While, is_reversed: false, carried: takes.len(), sliced: 0 };
    let inputs = [&goes_on.call(initial)?, &[first_count][..], initial, &trip.captured].concat();
    Ok(looped(looping, &block, &inputs)?.map(|mut last| last.split_off(2)))
}

#[cfg(test)]
mod tests {
    use crate::ops::ReduceSumExt;
    use crate::transform::compile;
    use crate::{Tensor, cond, scan, value_and_grad};

    #[test]
    fn words_give_the_bits_of_machine_code() {
        let turns = Tensor::from([true, false, false, true, true]);
        let loss = |[x, w]: &[Tensor; 2]| {
            let step = |[a, b]: &[Tensor; 2], turn: &Tensor| {
                Ok((cond(turn, || [b * w + a.sum(), -a], || [a / (b * b + 1.0), b.clone()])?, a * b))
            };
            scan(&[x.clone(), x * w], &turns, step).map(|([a, _], rows)| (a * rows).sum())
        };
        for size in [0, 1, 3, 6, 40] {
            let at =
                [0.1, -0.07].map(|step| Tensor::from((1..=size).map(|at| f64::from(at) * step).collect::<Vec<_>>()));
            let (_, routine) = compile(&value_and_grad(loss), &at).unwrap();
            let (block, inputs) =
                (routine.block().unwrap(), routine.reads().iter().map(|&leaf| at[leaf].concrete().unwrap()));
            let inputs: Vec<_> = inputs.collect();
            let [words, native] = [block.run_as_words(&inputs), block.run(&inputs, false)].map(|results| {
                results.unwrap().iter().flat_map(|result| result.to_vec::<f64>().unwrap()).collect::<Vec<_>>()
            });
            assert_eq!((words.len(), &words), (1 + 2 * size as usize, &native));
        }
    }
}
