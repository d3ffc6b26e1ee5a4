//! A loop over the first axis of some tensors.

use super::Outcome;
use super::control::require_alike;
use super::outcome::{TracedFunction, as_one_call, outcome_of, parameters_like, unpacked};
use crate::engine::eager::with_suspension;
use crate::ir::Flags;
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Role};
use crate::operand::{all_tensors, leaves, with_leaves};
use crate::ops::{Concat, ReshapeExt, SplitV};
use crate::{Operand, Primitive, Result, Tensor, Tree, ensure, error};

/// A compiled scan is a function of one step, one of this many steps, one of this many of those, and so on. That
/// keeps every shape static and the program small.
const RADIX: usize = 8;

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
    let length = common_length(xs)?;
    // Slices keep their first axis, so that runs of any length can be joined.
    let one_step = |carry: &C, xs: &X| {
        let (next, ys) = outcome_of(|| step(carry, &each(xs, |x| x.reshape(&x.shape()[1..]))))?;
        require_alike("the states before and after a step of `scan`", carry, &next)?;
        (next, each(&ys, |y| y.reshape(y.shape().inserting(0, 1)))).into_result()
    };
    if length == 0 {
        let no_results = |carry: &C, xs: &X| Ok(resized(&one_step(carry, xs)?.1, 0));
        let xs = resized(xs, 1);
        // Eagerly a step may read its data, and then zeros stand in for that.
        let ys = without_effects(|| no_results(&parameters_like(initial), &parameters_like(&xs))).or_else(|error| {
            if trace::is_active() { Err(error) } else { without_effects(|| no_results(initial, &xs)) }
        })?;
        return as_one_call(|| (each(initial, Tensor::clone), ys));
    }
    if !trace::is_active() {
        return as_one_call(|| in_runs(initial, xs, &vec![1; length], |_, carry, xs| one_step(carry, xs)));
    }
    let mut functions: Vec<(Tensor, (C, Y))> = Vec::new();
    let call = |(function, model): &(Tensor, (C, Y)), carry: &C, xs: &X| {
        unpacked(&trace::call(function, &[all_tensors(carry), all_tensors(xs)].concat())?, model)
    };
    let spans: Vec<usize> = (0..=length.ilog(RADIX)).map(|power| RADIX.pow(power)).collect();
    for &span in &spans {
        let flags = Flags { never_inline: span > 1, ..Flags::default() };
        let function = TracedFunction::of("scan", Role::Nested, flags, || {
            let (carry, xs) = (parameters_like(initial), parameters_like(&resized(xs, span)));
            match functions.last() {
                None => one_step(&carry, &xs),
                Some(shorter) => in_runs(&carry, &xs, &[span / RADIX; RADIX], |_, carry, xs| call(shorter, carry, xs)),
            }
        })?;
        functions.push((function.closure()?, function.result));
    }
    let runs: Vec<usize> = spans.iter().flat_map(|&span| std::iter::repeat_n(span, length / span % RADIX)).collect();
    in_runs(initial, xs, &runs, |span, carry, xs| call(&functions[span.ilog(RADIX) as usize], carry, xs))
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

fn each<T: Tree>(tree: &T, change: impl Fn(&Tensor) -> Tensor) -> T {
    without_overrides(|| tree.rebuild(false, &mut |leaf, _| change(leaf)))
}

/// Zeros like the tensors of a tree, with another first extent.
fn resized<T: Tree>(tree: &T, length: usize) -> T {
    each(tree, |leaf| Tensor::zeros(leaf.dtype(), leaf.shape().with(0, length)))
}

/// Cuts `xs` into runs of the given lengths, carries the state through them, and joins their results.
fn in_runs<C: Tree, X: Tree, Y: Tree>(
    initial: &C,
    xs: &X,
    lengths: &[usize],
    run: impl Fn(usize, &C, &X) -> Result<(C, Y)>,
) -> Result<(C, Y)> {
    let split =
        SplitV { size_splits: lengths.iter().map(|&n| n as i64).collect(), split_dim: 0, num_split: lengths.len() };
    let pieces: Vec<_> = all_tensors(xs).iter().map(|x| without_overrides(|| split.call(x))).collect();
    let (mut carry, mut results) = (each(initial, Tensor::clone), Vec::<Y>::new());
    for (index, &length) in lengths.iter().enumerate() {
        let (next, ys) = run(length, &carry, &with_leaves(xs, pieces.iter().map(|piece| piece[index].clone())))?;
        results.first().map_or(Ok(()), |first| {
            first
                .same_structure(&ys)
                .then_some(())
                .ok_or_else(|| error!(Value, "the steps of `scan` differ in structure"))
        })?;
        carry = next;
        results.push(ys);
    }
    let columns: Vec<Vec<Tensor>> = results.iter().map(all_tensors).collect();
    let joined = (0..columns[0].len()).map(|leaf| {
        without_overrides(|| Concat { axis: 0 }.call(columns.iter().map(|run| &run[leaf]).collect::<Vec<_>>()))
    });
    (carry, with_leaves(&results[0], joined)).into_result()
}
