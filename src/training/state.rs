//! What an optimiser keeps for each parameter, and the checks that it belongs to them.

use super::storage::{in_working_dtype, initial_masters, state_of};
use crate::v2::SparseFormat::Rows;
use crate::v2::prelude::*;

const LOST: &str = "this optimiser has taken steps, but has lost its state for the parameters, in a step that failed or \
    when it was restored; restore its tensors into one with room for them, from \
    `bprop::v2::train::OptimizerExt::with_state_for`";

pub(super) fn initial_states<const N: usize>(weights: &[&Tensor]) -> Vec<[Tensor; N]> {
    let zeros = |weight: &Tensor| Tensor::zeros(state_of(weight.dtype()), weight.shape());
    weights.iter().map(|weight| std::array::from_fn(|_| zeros(weight))).collect()
}

/// Takes a step on the tensors that are not frozen. `step` knows no trees, so it is compiled only once.
pub(super) fn step_tree<P: Tree>(
    parameters: &mut P,
    gradients: &P,
    step: impl FnOnce(Vec<&Tensor>, Vec<&Tensor>) -> Result<Vec<Tensor>>,
) -> Result<()> {
    ensure!(parameters.same_structure(gradients), Value, "the gradients and the parameters differ in structure");
    let mut updated = on_values(&parameters.tensors(), &gradients.tensors(), Box::new(step))?.into_iter();
    *parameters = parameters.map_tensors(|weight| updated.next().unwrap_or_else(|| weight.clone()));
    Ok(())
}

type Step<'a> = Box<dyn FnOnce(Vec<&Tensor>, Vec<&Tensor>) -> Result<Vec<Tensor>> + 'a>;

fn on_values(weights: &[&Tensor], gradients: &[&Tensor], step: Step<'_>) -> Result<Vec<Tensor>> {
    let [own, slopes] = [weights, gradients].map(|all| trained_values(all, weights));
    let in_pattern = |(new, old): (Tensor, &&Tensor)| if has_pattern(old) { new.with_pattern_of(old) } else { new };
    Ok(step(own.iter().collect(), slopes.iter().collect())?.into_iter().zip(weights).map(in_pattern).collect())
}

fn has_pattern(weight: &Tensor) -> bool {
    weight.meta().is_ok_and(|meta| meta.sparse_format().is_some_and(|format| format != Rows))
}

/// Of a CSR or COO weight only the values are trained. `tensors` are the weights or their gradients.
pub(super) fn trained_values(tensors: &[&Tensor], weights: &[&Tensor]) -> Vec<Tensor> {
    let values = |(&tensor, weight): (&&Tensor, &&Tensor)| match has_pattern(weight) {
        true => ValuesInPatternOf.call((tensor, weight)),
        false => tensor.clone(),
    };
    tensors.iter().zip(weights).map(values).collect()
}

/// While tracing, a gradient that may be row-sparse has no known shape.
fn may_be_rows(gradient: &Tensor) -> bool {
    gradient.error().is_none() && gradient.meta().ok().is_none_or(|meta| meta.sparse_format() == Some(Rows))
}

/// Updates the parameters one by one, so that the memory of each old state serves the next new one.
///
/// `history` is other than 0 if earlier steps bear on this one. `update` takes a weight, its gradient, its state and
/// the rate.
pub(super) fn step_each<const N: usize>(
    weights: Vec<&Tensor>,
    gradients: Vec<&Tensor>,
    (states, masters): (&mut Vec<[Tensor; N]>, &mut Vec<Tensor>),
    history: Option<&Tensor>,
    rate: &Tensor,
    update: impl Fn(&Tensor, &Tensor, &[Tensor; N], &Tensor) -> Result<(Tensor, [Tensor; N])>,
) -> Result<Vec<Tensor>> {
    let metas = weights.iter().map(|weight| weight.meta()).collect::<Result<Vec<_>>>()?;
    for (meta, gradient) in metas.iter().zip(&gradients) {
        let found = match gradient.meta() {
            Ok(rows) if gradient.is_row_sparse() => Abstract::new(rows.dtype(), rows.shape()),
            Err(_) if may_be_rows(gradient) => meta.clone(),
            found => found?,
        };
        ensure!(meta.dtype().is_differentiable(), Type, "cannot train a parameter of {meta}; mark it as frozen");
        ensure!(found == *meta, Value, "a parameter of {meta} has a gradient of {found}");
    }
    let (is_first, mut rate) = (states.is_empty() && !weights.is_empty(), rate.clone());
    if is_first {
        if let Some(history) = history {
            // The step depends on the check, so that a compiled one makes it too.
            rate += FirstStep.call::<Tensor>(history);
            rate.meta()?;
        }
        (*states, *masters) = (initial_states(&weights), initial_masters(&weights));
    }
    let is_for = |part: &Tensor, meta: &Abstract| part.meta().ok() == Some(meta.with_dtype(state_of(meta.dtype())));
    let halves = || metas.iter().filter(|meta| meta.dtype().is_half());
    let all_fit = (states.len(), masters.len()) == (metas.len(), halves().count())
        && states.iter().zip(&metas).all(|(state, meta)| state.iter().all(|part| is_for(part, meta)))
        && masters.iter().zip(halves()).all(|(master, meta)| is_for(master, meta));
    ensure!(all_fit, Value, "this optimiser holds the state of other parameters");
    let (mut updated, mut masters) = (Vec::new(), masters.iter_mut());
    for (at, (weight, gradient)) in weights.into_iter().zip(gradients).enumerate() {
        let master = weight.dtype().is_half().then(|| masters.next()).flatten();
        let update = |weight: &Tensor, gradient: &Tensor, state: &[Tensor; N]| update(weight, gradient, state, &rate);
        // Momentum and decay move the rows that are not listed too.
        let dense = may_be_rows(gradient).then(|| gradient.to_dense().reshape(weight.shape()));
        let outcome = in_working_dtype(&update, weight, dense.as_ref().unwrap_or(gradient), &states[at], master);
        if outcome.is_err() && (is_first || at > 0) {
            // States of which some are a step ahead must never be used.
            states.clear();
        }
        let (weight, next) = outcome?;
        states[at] = next;
        updated.push(weight);
    }
    Ok(updated)
}

/// Zero, or an error if an optimiser without a state has a `history`.
#[primitive(inputs(history), no_grad(history), methods())]
struct FirstStep;

#[forward]
impl FirstStep {
    fn infer(history: &Abstract) -> Abstract {
        history.clone()
    }

    fn kernel<T: Real>(history: In<T>, _zero: Out<T>) -> Result<()> {
        ensure!(history.iter().all(|&value| value == T::ZERO), Value, "{LOST}");
        Ok(())
    }
}
