//! A loop over the first axis of some tensors.

use std::cell::OnceCell;

use super::Outcome;
use super::control::require_alike;
use super::outcome::{TracedFunction, as_one_call, outcome_of, parameters_like};
use super::{checkpoint, structured};
use crate::engine::batch::reshaped;
use crate::engine::eager::with_suspension;
use crate::engine::flow::recursive::{self, Step, in_runs, on_one_row};
use crate::ir::Flags;
use crate::operand::trace::{self, Known, Role};
use crate::operand::{all_tensors, leaves, with_leaves};
use crate::util::CollectCold;
use crate::{Abstract, Operand, Result, Tensor, Tree, ensure, error};

/// Carries a state through the slices of `xs` along their first axis, and stacks what each step gives besides.
///
/// `step` takes the state and one slice of each tensor, and returns the next state and its results. Inside
/// [`jit`](crate::jit) it is traced once, whatever the length.
///
/// ```
/// # use bprop::prelude::*;
/// let add = |total: &Tensor, x: &Tensor| (total + x, total.clone());
/// let (total, before) = scan(&Tensor::scalar(0.0), &Tensor::from([1.0, 2.0, 3.0]), add)?;
/// assert_eq!((total.item::<f64>()?, before.to_vec::<f64>()?), (6.0, vec![0.0, 1.0, 3.0]));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn scan<C: Tree, X: Tree, Y: Tree, O: Outcome<Value = (C, Y)>>(
    initial: &C,
    xs: &X,
    step: impl Fn(&C, &X) -> O,
) -> Result<(C, Y)> {
    scan_trees(initial, xs, step, scan_lists)
}

/// [`scan`], of which a derivative saves memory that grows with the square root of the length.
///
/// It keeps the state only between runs of steps, and the backward pass makes each run again, as for a
/// [`checkpoint`](crate::checkpoint).
///
/// ```
/// # use bprop::v2::prelude::*;
/// let factors = Tensor::full(DType::F64, [10], 2.0);
/// let last = |x: &Tensor| Ok(checkpointed_scan(x, &factors, |x, factor| (x * factor, ()))?.0);
/// assert_eq!(jit(grad(last))(&Tensor::scalar(1.0))?.item::<f64>()?, 1024.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn checkpointed_scan<C: Tree, X: Tree, Y: Tree, O: Outcome<Value = (C, Y)>>(
    initial: &C,
    xs: &X,
    step: impl Fn(&C, &X) -> O,
) -> Result<(C, Y)> {
    scan_trees(initial, xs, step, scan_in_runs)
}

/// Takes the state, the tensors to slice and their length, and gives the last state followed by the stacked results.
type Scanner = fn(&[Tensor], &[Tensor], usize, Step<'_>) -> Result<Vec<Tensor>>;

fn scan_trees<C: Tree, X: Tree, Y: Tree, O: Outcome<Value = (C, Y)>>(
    initial: &C,
    xs: &X,
    step: impl Fn(&C, &X) -> O,
    scanner: Scanner,
) -> Result<(C, Y)> {
    let (length, model) = (common_length(xs)?, OnceCell::<Y>::new());
    let on_lists = |state: &[Tensor], rows: &[Tensor]| {
        let carry = with_leaves(initial, state.to_vec());
        let (next, ys) = outcome_of(|| step(&carry, &with_leaves(xs, rows.to_vec())))?;
        require_alike("the states before and after a step of `scan`", &carry, &next)?;
        let first = model.get_or_init(|| with_leaves(&ys, []));
        ensure!(first.same_structure(&ys), Value, "the steps of `scan` differ in structure");
        Ok([all_tensors(&next), all_tensors(&ys)].concat())
    };
    let state = all_tensors(initial);
    let mut last = scanner(&state, &all_tensors(xs), length, &on_lists)?;
    let stacks = last.split_off(state.len());
    Ok((
        with_leaves(initial, last),
        with_leaves(model.get().expect("a scan has results only if its step returned"), stacks),
    ))
}

fn scan_in_runs(initial: &[Tensor], xs: &[Tensor], length: usize, step: Step<'_>) -> Result<Vec<Tensor>> {
    let (run, carried) = (length.isqrt(), initial.len());
    if run <= 1 {
        return scan_lists(initial, xs, length, step);
    }
    let one_run =
        checkpoint(|all: &Vec<Tensor>| scan_lists(&all[..carried], &all[carried..], all[carried].shape()[0], step));
    let lengths: Vec<usize> =
        [length - length % run, length % run].into_iter().filter(|&length| length > 0).collect_cold();
    in_runs(initial, xs, &lengths, false, &mut |length, state, xs| {
        if length < run {
            return one_run(&[state, xs].concat());
        }
        let runs: Vec<Tensor> =
            xs.iter().map(|x| reshaped(x, &x.shape().with(0, run).inserting(0, length / run))).collect_cold();
        let mut results = scan_lists(state, &runs, length / run, &|state, xs| one_run(&[state, xs].concat()))?;
        results[carried..].iter_mut().for_each(|y| *y = reshaped(y, &y.shape().without(0).with(0, length)));
        Ok(results)
    })
}

fn scan_lists(initial: &[Tensor], xs: &[Tensor], length: usize, step: Step<'_>) -> Result<Vec<Tensor>> {
    if length == 0 {
        let no_results = |state: &[Tensor], xs: &[Tensor]| Ok(resized(&on_one_row(state, xs, step)?[state.len()..], 0));
        let xs = resized(xs, 1);
        // Eagerly a step may read its data, and then zeros stand in for that.
        let ys = without_effects(|| no_results(&parameters_like(&initial.to_vec()), &parameters_like(&xs))).or_else(
            |error| {
                if trace::is_active() { Err(error) } else { without_effects(|| no_results(initial, &xs)) }
            },
        )?;
        return as_one_call(|| [initial, &ys].concat());
    }
    if !trace::is_active() {
        return as_one_call(|| {
            in_runs(initial, xs, &vec![1; length], false, &mut |_, state, xs| on_one_row(state, xs, step))
        });
    }
    let rows = xs.iter().map(|x| Ok(Known::Tensor(Abstract::new(x.dtype(), &x.shape()[1..]))));
    let takes =
        initial.iter().map(|leaf| Ok(leaf.clone().checked()?.known())).chain(rows).collect_cold::<Result<Vec<_>>>()?;
    let step = structured::traced("step", &takes, &mut |all| step(&all[..initial.len()], &all[initial.len()..]))?;
    match structured::scan(initial, xs, length, &step)? {
        Some(results) => Ok(results),
        None => recursive::scan(initial, xs, length, false, &|state, rows| step.call(&[state, rows].concat())),
    }
}

/// Runs `body` in a graph that is then dropped, with all the effects that it has.
fn without_effects<R: Tree>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    let role = if trace::is_active() { Role::Nested } else { Role::Program };
    Ok(with_suspension(|| TracedFunction::of("scan", role, Flags::default(), body))?.result)
}

fn common_length(xs: &impl Tree) -> Result<usize> {
    let mut length = None;
    for (x, _) in leaves(xs) {
        let meta = x.meta()?;
        meta.require_dense("xs")?;
        let own = *meta.shape.first().ok_or_else(|| error!(Value, "`scan` cannot slice {meta}"))?;
        let first = *length.get_or_insert(own);
        ensure!(own == first, Value, "`scan` got first axes of {first} and of {own}");
    }
    length.ok_or_else(|| error!(Value, "`scan` needs at least one tensor to slice"))
}

/// Zeros like these tensors, with another first extent.
fn resized(tensors: &[Tensor], length: usize) -> Vec<Tensor> {
    tensors.iter().map(|x| Tensor::zeros(x.dtype(), x.shape().with(0, length))).collect_cold()
}
