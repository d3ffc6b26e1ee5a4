//! Branches and loops on data.

use super::Outcome;
use super::outcome::{TracedFunction, as_one_call, outcome_of};
use super::structured::{self, Flat, OnLists};
use crate::engine::flow::recursive;
use crate::engine::graph::selected;
use crate::ir::{Flags, Kind};
use crate::operand::trace::{self, Role};
use crate::operand::{Repr, State, all_tensors, leaves, with_leaves};
use crate::util::CollectCold;
use crate::{Error, ErrorKind, Node, Operand, Result, Tensor, Tree, ensure};

/// What [`cond`] branches on: a [`Tensor`], a [`Node`], or a pointer to one.
pub trait Condition {
    #[doc(hidden)]
    fn __tensor(&self) -> Tensor;
}

impl Condition for Tensor {
    fn __tensor(&self) -> Tensor {
        self.clone()
    }
}

impl Condition for Node {
    fn __tensor(&self) -> Tensor {
        self.value()
    }
}

impl<T: std::ops::Deref<Target: Condition>> Condition for T {
    fn __tensor(&self) -> Tensor {
        (**self).__tensor()
    }
}

fn is_true(condition: &Tensor) -> Result<bool> {
    Ok(selected(&Kind::Switch, condition.concrete()?, 2)? == 0)
}

/// Two trees that must have the same structure, dtypes and shapes, as far as those are known.
pub(super) fn require_alike<T: Tree>(what: &str, a: &T, b: &T) -> Result<()> {
    ensure!(a.same_structure(b), Value, "{what} differ in structure");
    for ((a, _), (b, _)) in leaves(a).into_iter().zip(leaves(b)) {
        if let Some((a, b)) = a.known_meta().zip(b.known_meta()).filter(|(a, b)| a != b) {
            let kind = if a.shape == b.shape { ErrorKind::Type } else { ErrorKind::Value };
            return Err(Error::new(kind, format_args!("{what} differ: {a} and {b}")));
        }
    }
    Ok(())
}

/// The result of `then` if `condition`, a bool of rank 0, is true, and of `otherwise` if not.
///
/// Only the chosen arm runs, forward and backward. Inside [`jit`](crate::jit) both are traced, and must return the
/// same dtypes and shapes.
///
/// ```
/// # use bprop::prelude::*;
/// let slope = jit(grad(|x: &Tensor| cond(&x.greater(0.0), || x.sqrt(), || -x)));
/// assert_eq!(slope(&Tensor::scalar(-4.0))?.item::<f64>()?, -1.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn cond<R: Tree, A: Outcome<Value = R>, B: Outcome<Value = R>>(
    condition: &impl Condition,
    then: impl FnOnce() -> A,
    otherwise: impl FnOnce() -> B,
) -> Result<R> {
    let condition = &condition.__tensor();
    if !matches!(condition.state(), State::Traced(_)) {
        return if is_true(condition)? { as_one_call(then) } else { as_one_call(otherwise) };
    }
    let (then, model) = arm("then", then)?;
    let (otherwise, other) = arm("otherwise", otherwise)?;
    require_alike("the arms of `cond`", &model, &other)?;
    Ok(with_leaves(&model, branch(condition, [&then, &otherwise])?))
}

/// An arm as a function of lists, and what it returned.
fn arm<O: Outcome>(name: &str, body: impl FnOnce() -> O) -> Result<(Flat, O::Value)> {
    let TracedFunction { code, captured, result } = TracedFunction::of(name, Role::Nested, Flags::default(), body)?;
    Ok((TracedFunction { code, captured, result: all_tensors(&result) }, result))
}

fn branch(condition: &Tensor, [then, otherwise]: [&Flat; 2]) -> Result<Vec<Tensor>> {
    if let Some(results) = structured::branch(condition, [then, otherwise])? {
        return Ok(results);
    }
    let pairs = then.result.iter().zip(&otherwise.result);
    let least_known: Vec<Tensor> =
        pairs.map(|(a, b)| if a.known_meta().is_some() { b } else { a }).cloned().collect_cold();
    trace::items(&recursive::branch(condition, &[then.closure()?, otherwise.closure()?])?, &least_known)
}

/// Applies `step` to the state for as long as `goes_on` gives a true bool of rank 0, and returns the last state.
///
/// The state keeps its dtypes and shapes. Inside [`jit`](crate::jit) the loop is compiled once, for any number of
/// trips up to half of [`limits::call_depth`](crate::limits::call_depth).
///
/// ```
/// # use bprop::prelude::*;
/// let slope = jit(grad(|x: &Tensor| while_loop(x, |x| x.less(100.0), |x| x * 2.0)));
/// assert_eq!(slope(&Tensor::scalar(20.0))?.item::<f64>()?, 8.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn while_loop<S: Tree, C: Outcome<Value: Operand>, O: Outcome<Value = S>>(
    initial: &S,
    goes_on: impl Fn(&S) -> C,
    step: impl Fn(&S) -> O,
) -> Result<S> {
    let advance = |state: &S| {
        let next = outcome_of(|| step(state))?;
        require_alike("the states before and after a step of `while_loop`", state, &next).map(|()| next)
    };
    if !trace::is_active() {
        let mut state = with_leaves(initial, all_tensors(initial));
        while is_true(&outcome_of(|| goes_on(&state))?.unwrapped())? {
            state = advance(&state)?;
        }
        return as_one_call(|| state);
    }
    let state = |leaves: &[Tensor]| with_leaves(initial, leaves.to_vec());
    let last = traced_loop(
        &all_tensors(initial),
        &mut |leaves| Ok(vec![outcome_of(|| goes_on(&state(leaves)))?.unwrapped()]),
        &mut |leaves| Ok(all_tensors(&advance(&state(leaves))?)),
    );
    Ok(with_leaves(initial, last?))
}

fn traced_loop(initial: &[Tensor], goes_on: OnLists<'_>, step: OnLists<'_>) -> Result<Vec<Tensor>> {
    let takes = initial.iter().map(|leaf| Ok(leaf.clone().checked()?.known())).collect_cold::<Result<Vec<_>>>()?;
    let (step, goes_on) = (structured::traced("step", &takes, step)?, structured::traced("goes_on", &takes, goes_on)?);
    if let Some(last) = structured::while_loop(initial, &goes_on, &step)? {
        return Ok(last);
    }
    let last =
        recursive::while_loop(initial, &|state| Ok(goes_on.call(state)?.swap_remove(0)), &|state| step.call(state))?;
    trace::items(&last, initial)
}
