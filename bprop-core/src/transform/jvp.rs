//! Forward derivatives.

use std::borrow::Cow;

use super::Outcome;
use super::outcome::{TracedFunction, outcome_of, require_floats, unpacked};
use super::pass::typed_like;
use crate::engine::eager::Recording;
use crate::engine::graph::{check_gradient, tangent_transform};
use crate::ir::Kind;
use crate::operand::trace::{self, Known};
use crate::operand::{Link, leaves, variables, with_leaves};
use crate::{Operand, Result, Tensor, Tree, ensure};

/// The result of `f` at `primals`, and its derivative along `tangents`. It keeps no tape.
///
/// The derivative of a frozen or integer result is zeros.
///
/// ```
/// # use bprop::prelude::*;
/// let (_, slope) = jvp(|x| x * x, &Tensor::scalar(3.0), &Tensor::scalar(0.5))?;
/// assert_eq!(slope.item::<f64>()?, 3.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn jvp<P: Tree, O: Outcome>(f: impl FnOnce(&P) -> O, primals: &P, tangents: &P) -> Result<(O::Value, O::Value)> {
    require_floats(&variables(primals))?;
    ensure!(primals.same_structure(tangents), Value, "the tangents and the primals differ in structure");
    let entering = |primal: &Tensor, tangent: &Tensor| tangent.entering(primal).and_then(Tensor::without_rows);
    let tangents = &primals.zip_tensors(tangents, |primal, tangent| Tensor::or_failed(entering(primal, tangent)));
    if trace::is_active() { traced(f, primals, tangents) } else { eager(f, primals, tangents) }
}

fn eager<P: Tree, O: Outcome>(f: impl FnOnce(&P) -> O, primals: &P, tangents: &P) -> Result<(O::Value, O::Value)> {
    for (primal, tangent) in primals.tensors().into_iter().zip(tangents.tensors()) {
        check_gradient(&tangent.meta()?, &primal.meta()?.gradient())?;
    }
    let recording = Recording::start();
    let duals = primals.zip_tensors(tangents, |primal, tangent| {
        if tangent.is_symbolic_zero() {
            return primal.live().clone();
        }
        recording.add_variable(primal);
        primal.live().clone().layered(&recording, Link::Tangent(tangent.live().clone()))
    });
    let outputs = outcome_of(|| f(&duals))?;
    let level = recording.clone();
    drop(recording);
    let derivatives = outputs.rebuild(false, &mut |output, frozen| match output.link_at(&level) {
        Some(Link::Tangent(tangent)) if !frozen => tangent.for_user().leaving(output),
        _ => output.zero_derivative(),
    });
    Ok((outputs.rebuild(false, &mut |output, _| output.for_user()), derivatives.into_result()?))
}

fn traced<P: Tree, O: Outcome>(f: impl FnOnce(&P) -> O, primals: &P, tangents: &P) -> Result<(O::Value, O::Value)> {
    let function = TracedFunction::to_differentiate(f, primals)?;
    let (primals, zero) = (variables(primals), trace::zero()?);
    let captures = function.captured.iter().chain(function.captured.iter().map(|_| &zero));
    let forward = trace::push(Kind::Closure(tangent_transform(&function.code)?), captures, Known::Anything)?;
    let tangents = variables(tangents).into_iter().zip(&primals).map(|(tangent, primal)| typed_like(&tangent, primal));
    let tangents = tangents.collect::<Result<Vec<Tensor>>>()?;
    let pair = trace::call(&forward, primals.iter().chain(&tangents))?;
    let result = unpacked(&trace::item(&pair, 0, Known::Anything)?, &function.result)?;
    let all = trace::item(&pair, 1, Known::Anything)?;
    let derivative = |(index, (output, frozen)): (usize, (Cow<'_, Tensor>, bool))| {
        let output = &*output;
        Ok(if frozen {
            output.zero_derivative()
        } else {
            trace::like(&trace::part(&all, index)?, output)?.leaving(output)
        })
    };
    let derivatives =
        with_leaves(&result, leaves(&result).into_iter().enumerate().map(derivative).collect::<Result<Vec<_>>>()?);
    Ok((result, derivatives))
}
