//! Loops and branches as calls of closures, which may do anything that a graph can.

use super::body::replay;
use crate::ir::{Flags, Kind};
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known};
use crate::ops::{Concat, ReshapeExt, SplitV};
use crate::plan::{Control, Flow, Trips};
use crate::util::CollectCold;
use crate::{Abstract, Operand, Primitive, Result, Tensor};

/// A scan is a function of one step, one of this many steps, one of this many of those, and so on. That keeps every
/// shape static and the program small.
const RADIX: usize = 8;

/// Takes the state and the rows, and gives the next state followed by its own rows.
pub(crate) type Step<'a> = &'a dyn Fn(&[Tensor], &[Tensor]) -> Result<Vec<Tensor>>;

fn parameters(models: &[Tensor]) -> Result<Vec<Tensor>> {
    models.iter().map(|model| trace::param(model.known())).collect_cold()
}

/// Calls the first of two functions without parameters if `condition` is true, and else the second.
pub(crate) fn branch(condition: &Tensor, arms: &[Tensor; 2]) -> Result<Tensor> {
    trace::call(&trace::push(Kind::Switch, std::iter::once(condition).chain(arms), Known::Anything)?, [])
}

/// The tuple of the last state.
pub(crate) fn while_loop(
    initial: &[Tensor],
    goes_on: &dyn Fn(&[Tensor]) -> Result<Tensor>,
    step: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Tensor> {
    let recursion = trace::closure("while_loop", Flags { never_inline: true, ..Flags::default() }, || {
        let (this, state) = (trace::push(Kind::This, [], Known::Anything)?, parameters(initial)?);
        let again = trace::closure("step", Flags::default(), || trace::call(&this, &step(&state)?))?;
        let done = trace::closure("done", Flags::default(), || trace::tuple(&state))?;
        branch(&goes_on(&state)?, &[again, done])
    })?;
    trace::call(&recursion, initial)
}

/// The last state, followed by the stacked rows of `length` steps, which is at least one.
pub(crate) fn scan(
    initial: &[Tensor],
    xs: &[Tensor],
    length: usize,
    is_reversed: bool,
    step: Step<'_>,
) -> Result<Vec<Tensor>> {
    let mut functions: Vec<(Tensor, Vec<Tensor>)> = Vec::new();
    let call = |(function, models): &(Tensor, Vec<Tensor>), state: &[Tensor], xs: &[Tensor]| {
        trace::items(&trace::call(function, state.iter().chain(xs))?, models)
    };
    let spans: Vec<usize> = (0..=length.ilog(RADIX)).map(|power| RADIX.pow(power)).collect_cold();
    for &span in &spans {
        let mut results = Vec::new();
        let function = trace::closure("scan", Flags { never_inline: span > 1, ..Flags::default() }, || {
            let run = |x: &Tensor| trace::param(Known::Tensor(Abstract::new(x.dtype(), x.shape().with(0, span))));
            let (state, xs) = (parameters(initial)?, xs.iter().map(run).collect_cold::<Result<Vec<_>>>()?);
            results = match functions.last() {
                None => on_one_row(&state, &xs, step),
                Some(shorter) => in_runs(&state, &xs, &[span / RADIX; RADIX], is_reversed, &mut |_, state, xs| {
                    call(shorter, state, xs)
                }),
            }?;
            trace::tuple(&results)
        })?;
        functions.push((function, results));
    }
    let runs: Vec<usize> =
        spans.iter().flat_map(|&span| std::iter::repeat_n(span, length / span % RADIX)).collect_cold();
    in_runs(initial, xs, &runs, is_reversed, &mut |span, state, xs| {
        call(&functions[span.ilog(RADIX) as usize], state, xs)
    })
}

/// A step whose rows keep their first axis, so that runs of any length can be joined.
pub(crate) fn on_one_row(state: &[Tensor], xs: &[Tensor], step: Step<'_>) -> Result<Vec<Tensor>> {
    let rows: Vec<Tensor> = without_overrides(|| xs.iter().map(|x| x.reshape(&x.shape()[1..])).collect_cold());
    let mut results = step(state, &rows)?;
    without_overrides(|| results[state.len()..].iter_mut().for_each(|y| *y = y.reshape(y.shape().inserting(0, 1))));
    results.into_iter().map(Tensor::checked).collect_cold()
}

type Run<'a> = &'a mut dyn FnMut(usize, &[Tensor], &[Tensor]) -> Result<Vec<Tensor>>;

/// Cuts `xs` into runs of the given lengths, carries the state through them, and joins their results.
pub(crate) fn in_runs(
    initial: &[Tensor],
    xs: &[Tensor],
    lengths: &[usize],
    is_reversed: bool,
    run: Run<'_>,
) -> Result<Vec<Tensor>> {
    let split = SplitV {
        size_splits: lengths.iter().map(|&n| n as i64).collect_cold(),
        split_dim: 0,
        num_split: lengths.len(),
    };
    let pieces: Vec<_> = xs.iter().map(|x| without_overrides(|| split.call(x))).collect_cold();
    let (mut state, mut results) = (initial.to_vec(), vec![Vec::new(); lengths.len()]);
    for index in (0..lengths.len()).map(|at| if is_reversed { lengths.len() - 1 - at } else { at }) {
        state = run(lengths[index], &state, &pieces.iter().map(|piece| piece[index].clone()).collect_cold::<Vec<_>>())?;
        results[index] = state.split_off(initial.len());
    }
    let joined = (0..results[0].len()).map(|leaf| {
        without_overrides(|| Concat { axis: 0 }.call(results.iter().map(|run| &run[leaf]).collect_cold::<Vec<_>>()))
    });
    state.into_iter().chain(joined).map(Tensor::checked).collect_cold()
}

/// The outputs of a flow that neither takes nor gives a stack.
pub(super) fn of_flow(flow: &Flow, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let models: Vec<Tensor> = flow.outputs.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
    let Control::Loop(looping) = flow.control else {
        let arm =
            |at: usize| trace::closure("arm", Flags::default(), || trace::tuple(&replay(&flow.bodies[at], inputs)?));
        return trace::items(&branch(&inputs[0], &[arm(0)?, arm(1)?])?, &models);
    };
    let (initial, shared) = (&inputs[..looping.carried], &inputs[looping.first_shared()..]);
    let step = |state: &[Tensor], rows: &[Tensor]| replay(&flow.bodies[0], &[state, rows, shared].concat());
    match looping.trips {
        Trips::Fixed(length) => {
            scan(initial, &inputs[looping.carried..looping.first_shared()], length, looping.is_reversed, &step)
        }
        _ => trace::items(&while_loop(initial, &|state| Ok(state[0].clone()), &|state| step(state, &[]))?, &models),
    }
}
