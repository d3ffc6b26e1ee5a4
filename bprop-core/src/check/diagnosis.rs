//! Says what a wrong gradient looks like.

use super::differences::Differences;
use super::numbers::{largest, like, values_of};
use super::point::{FEW, Point, gradient_of};
use crate::ops::ConjExt;
use crate::util::CollectCold;
use crate::{DTypeExt, Operand, Tensor};

/// The gradient of `input` is wrong at `element`.
pub(super) fn diagnosis(
    point: &Point<'_>,
    differences: &Differences<'_>,
    input: usize,
    element: usize,
) -> Option<String> {
    let slopes =
        |input: usize| (0..point.values[input].len()).map(|at| differences.slope(input, at)).collect_cold::<Vec<_>>();
    let (given, right, shape) = (&point.gradients[input], slopes(input), point.inputs[input].shape());
    let is_like = |given: &[f64], candidate: &[f64]| {
        let allowed = 10.0 * point.precision.tolerance * largest(given);
        given.len() == candidate.len() && given.iter().zip(candidate).all(|(a, b)| (a - b).abs() <= allowed)
    };
    let (is, is_complex) = (|candidate: &[f64]| is_like(given, candidate), point.inputs[input].dtype().is_complex());
    let times = |factor: f64| right.iter().map(|slope| factor * slope).collect_cold::<Vec<_>>();
    let factor = given[element] / right[element];
    let transposed = |rows: usize, columns: usize| {
        let source = |at: usize| at - at % (rows * columns) + at % rows * columns + at % (rows * columns) / rows;
        (0..right.len()).map(|at| right[source(at)]).collect_cold::<Vec<_>>()
    };
    let is_swapped_with =
        |&other: &usize| other != input && point.values[other].len() == right.len() && is(&slopes(other));
    Some(if given.iter().all(|&slope| slope == 0.0) {
        "the gradient is missing: it is zero throughout".into()
    } else if is(&times(-1.0)) {
        "it looks like a wrong sign".into()
    } else if is_complex && between_conjugates(point, input).is_some_and(|conjugated| is_like(&conjugated, &right)) {
        "it looks like a missing conjugate, or one too many".into()
    } else if let [.., rows, columns] = shape[..]
        && !is_complex
        && (is(&transposed(rows, columns)) || is(&transposed(columns, rows)))
    {
        "it looks like a transposed gradient".into()
    } else if let Some(other) = (0..point.inputs.len()).find(is_swapped_with) {
        format!("it looks like it is swapped with the gradient of {}", point.names[other])
    } else if leaves_out_terms(point, input, element)? {
        "it looks like a missing sum: the element reaches more outputs than the rule counts".into()
    } else if right.iter().filter(|&&slope| slope != 0.0).count() > 1 && is(&times(factor)) {
        format!("it looks like a constant factor of {}", format!("{factor:.4e}").parse::<f64>().ok()?)
    } else {
        return None;
    })
}

/// The gradient that the rule gives if its douts and its result are conjugated, as `holomorphic` does.
fn between_conjugates(point: &Point<'_>, input: usize) -> Option<Vec<f64>> {
    let douts: Vec<Tensor> = point.douts.iter().map(ConjExt::conj).collect_cold();
    values_of(&gradient_of(point.actual, &point.inputs, &douts).ok()?[input].conj()).ok()
}

/// Whether the rule is right for some of the outputs that an element reaches, and gives zero for the others.
fn leaves_out_terms(point: &Point<'_>, input: usize, element: usize) -> Option<bool> {
    let (mut counted, mut missed) = (false, false);
    for (output, at) in
        point.outputs.iter().enumerate().flat_map(|(output, all)| (0..all.len()).map(move |at| (output, at))).take(FEW)
    {
        let mut douts: Vec<Tensor> = point.using(&|_| false, false);
        let one: Vec<f64> = (0..point.outputs[output].len()).map(|other| f64::from(other == at)).collect_cold();
        douts[output] = like(&douts[output], &one).ok()?;
        let given = values_of(&gradient_of(point.actual, &point.inputs, &douts).ok()?[input]).ok()?[element];
        let right = Differences::new(point, &douts).ok()?.slope(input, element);
        if (given - right).abs() <= 10.0 * point.precision.tolerance * right.abs() {
            counted |= right != 0.0;
        } else if given == 0.0 {
            missed = true;
        } else {
            return Some(false);
        }
    }
    Some(counted && missed)
}
