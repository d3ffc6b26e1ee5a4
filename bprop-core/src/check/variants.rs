//! The same gradient by other ways: with less of it asked for, in other layouts, and in the other precision.

use super::declarations;
use super::numbers::{all_values, largest, like, scale, tensor_of, values_of};
use super::point::{FEW, Point, compiled, gradient_of};
use super::shapes::{shaken, spaced, stretched};
use super::trial::{Fault, Origin, Subject, Verdict};
use crate::error::contain_panic;
use crate::util::CollectCold;
use crate::{DType, DTypeExt, Operand, Result, Tensor};

/// The most inputs or outputs of which every subset is tried.
const FEW_MEMBERS: usize = 4;

pub(super) fn check(subject: &Subject<'_>, inputs: &[Tensor], point: &Point<'_>) -> Verdict {
    if point.values.iter().all(|values| values.len() <= 20 * FEW) {
        point.trial.leniently("on strided or broadcast tensors", || check_layouts(subject, inputs, point))?;
    }
    check_precision(subject, inputs, point)
}

/// Every subset that is not empty; of many members, each one alone, all but each, and all.
fn subsets(count: usize) -> Vec<Vec<usize>> {
    if count <= FEW_MEMBERS {
        return (1..1usize << count)
            .map(|bits| (0..count).filter(|at| bits >> at & 1 == 1).collect_cold())
            .collect_cold();
    }
    let others = (0..=count).map(|left| (0..count).filter(|&at| at != left).collect_cold());
    (0..count).map(|at| vec![at]).chain(others).collect_cold()
}

pub(super) fn check_subsets(point: &Point<'_>) -> Verdict {
    for used in subsets(point.douts.len()) {
        let is_used = |output: usize| used.contains(&output);
        let expected = all_values(&gradient_of(point.actual, &point.inputs, &point.using(&is_used, false))?)?;
        let (douts, is_partial) = (point.using(&is_used, true), used.len() < point.douts.len());
        // Many inputs and many outputs are not also tried in every pairing.
        let is_tried = |wanted: &Vec<usize>| match wanted.len() == point.inputs.len() {
            true => is_partial,
            false => !is_partial || point.inputs.len().min(point.douts.len()) <= FEW_MEMBERS,
        };
        for wanted in subsets(point.inputs.len()).into_iter().filter(is_tried) {
            let gradients = |inputs: &[Tensor]| {
                let function = |some: &[Tensor]| {
                    let mut all = inputs.to_vec();
                    wanted.iter().zip(some).for_each(|(&at, input)| all[at] = input.clone());
                    (point.actual)(&all)
                };
                gradient_of(&function, &wanted.iter().map(|&at| inputs[at].clone()).collect_cold::<Vec<_>>(), &douts)
            };
            let names: Vec<&str> = wanted.iter().map(|&at| &*point.names[at]).collect_cold();
            let outputs = if is_partial { format!(" and only outputs {used:?} are used") } else { String::new() };
            let how = format!("if only the gradients of {} are wanted{outputs}, it gives", names.join(", "));
            // A tape may stay with the rule for all the douts, where a graph expands it for those that it has.
            let graph = is_partial.then(|| compiled(&gradients, &point.inputs).ok()).flatten();
            for found in std::iter::once(gradients(&point.inputs)?).chain(graph.map(|graph| graph.1)) {
                for (&input, found) in wanted.iter().zip(all_values(&found)?) {
                    point.require_gradient(input, &expected[input], &found, &how)?;
                }
            }
        }
    }
    Ok(())
}

/// The outputs and the gradients of a subject, for other inputs and douts than those of its point. There are none if
/// the outputs then have other sizes.
fn results(
    subject: &Subject<'_>,
    point: &Point<'_>,
    inputs: &[Tensor],
    douts: &[Tensor],
) -> Verdict<(Vec<Vec<f64>>, Vec<Tensor>)> {
    subject.with_function(inputs, |[actual, _], varied, _| {
        let outputs = actual(&varied)?;
        let fitted = |(dout, output): (&Tensor, &Tensor)| {
            if dout.dtype() == output.dtype() { Ok(dout.clone()) } else { like(output, &values_of(dout)?) }
        };
        let douts = douts.iter().zip(&outputs).map(fitted).collect_cold::<Result<Vec<_>>>()?;
        if !outputs
            .iter()
            .map(|output| output.size() * output.dtype().part_count())
            .eq(point.outputs.iter().map(Vec::len))
        {
            return Ok(Default::default());
        }
        Ok((all_values(&outputs)?, gradient_of(actual, &varied, &douts)?))
    })
}

fn check_layouts(subject: &Subject<'_>, inputs: &[Tensor], point: &Point<'_>) -> Verdict {
    let each = |tensors: &[Tensor], change: &dyn Fn(&Tensor) -> Result<Tensor>| {
        tensors.iter().map(change).collect_cold::<Result<Vec<_>>>()
    };
    let compare = |(outputs, gradients): (Vec<Vec<f64>>, Vec<Tensor>), expected: [&[Vec<f64>]; 2], how: &str| {
        for (output, (found, expected)) in outputs.iter().zip(expected[0]).enumerate() {
            if let Some(at) = point.precision.difference(found, expected, point.precision.noise(point.magnitude)) {
                return Err(Fault::wrong(format_args!(
                    "element {at} of output {output} is {:?}, but {how} {:?}",
                    expected[at], found[at]
                )));
            }
        }
        point.require_gradients(expected[1], &gradients, how)
    };
    let strided = results(subject, point, &each(inputs, &spaced)?, &each(&point.douts, &spaced)?)?;
    compare(strided, [&point.outputs, &point.gradients], "on strided tensors it gives")?;

    // Repeated rows may leave the domain, so the douts are also tried alone.
    let copied = |tensor: &Tensor| tensor.concrete()?.to_contiguous().map(Tensor::from_concrete);
    let douts = each(&point.douts, &stretched)?;
    for inputs in [inputs.to_vec(), each(inputs, &stretched)?] {
        let (outputs, gradients) = results(subject, point, &each(&inputs, &copied)?, &each(&douts, &copied)?)?;
        compare(
            results(subject, point, &inputs, &douts)?,
            [&outputs, &all_values(&gradients)?],
            "on broadcast tensors it gives",
        )?;
    }
    Ok(())
}

fn converted(tensors: &[Tensor], from: DType, to: DType) -> Result<Vec<Tensor>> {
    let convert = |tensor: &Tensor| {
        let dtype = tensor.dtype();
        let to = to.complex().filter(|_| dtype.is_complex()).unwrap_or(to);
        Ok(if dtype.part() == from { tensor_of(to, &tensor.shape(), &values_of(tensor)?) } else { tensor.clone() })
    };
    tensors.iter().map(convert).collect_cold()
}

fn check_precision(subject: &Subject<'_>, inputs: &[Tensor], point: &Point<'_>) -> Verdict {
    let has = |dtype| inputs.iter().any(|input| input.dtype().part() == dtype);
    let (from, to) = if has(DType::F64) { (DType::F64, DType::F32) } else { (DType::F32, DType::F64) };
    if !has(from) {
        return Ok(());
    }
    let other = converted(inputs, from, to)?;
    if let Err(error) = contain_panic(|| (subject.function)(&other)) {
        point.trial.note(format_args!("it takes no {to}: {error}"));
        return Ok(());
    }
    if to == DType::F64 {
        // Finite differences are far sharper there, and that point compares itself with this one.
        let origin = if point.origin == Origin::Given { Origin::Adapted } else { point.origin };
        return point.trial.leniently("in f64", || point.trial.verdict(subject, &other, origin));
    }
    let in_f32 = |fault| match fault {
        Fault::Refused(error) => Fault::Refused(crate::Error::new(error.kind(), format_args!("in f32, {error}"))),
        Fault::Wrong(error) => Fault::wrong(format_args!("in f32, {error}")),
    };
    subject.op.map_or(Ok(()), |op| declarations::of_call(point.trial, op, &other)).map_err(in_f32)?;
    let (outputs, gradients) = results(subject, point, &other, &point.douts).map_err(in_f32)?;
    let gradients = all_values(&gradients)?;
    let is_in_range = |values: &Vec<f64>| (1e-25..1e25).contains(&scale(values));
    if !point.values.iter().chain(&point.outputs).chain(&point.gradients).all(is_in_range) {
        point.trial.note("its numbers are too large or too small to compare in f32");
        return Ok(());
    }
    let noise = super::numbers::Precision::of(true).noise(point.magnitude) / 64.0;
    if outputs.iter().zip(&point.outputs).any(|(found, expected)| far_apart(found, expected, noise).is_some()) {
        // Cancellation or a jump may explain that. Then the rule must still be the derivative of what `f32` gives.
        point.trial.note("its outputs in f32 are far from those in f64");
        return subject.at(point.trial, &other, Origin::Invented, &mut |point| point.check(1, false)).map_err(in_f32);
    }
    for (input, (found, expected)) in gradients.iter().zip(&point.gradients).enumerate() {
        let noise = noise / scale(&point.values[input]);
        if far_apart(found, expected, noise).is_some()
            && let Some(at) = far_apart(found, expected, noise + 100.0 * sensitivity(subject, inputs, point, input)?)
        {
            return Err(Fault::wrong(format_args!(
                "{}, the rule gives {:?} but in f32 it gives {:?}",
                point.place(input, at),
                expected[at],
                found[at] as f32
            )));
        }
    }
    Ok(())
}

/// An element of `f32` results that is grossly wrong, or one of a majority that are slightly so.
fn far_apart(found: &[f64], expected: &[f64], noise: f64) -> Option<usize> {
    let (size, mut notable, mut off) = (largest(expected), 0, Vec::new());
    for at in (0..found.len()).filter(|&at| expected[at].is_finite()) {
        let gap = (found[at] - expected[at]).abs() - noise;
        if gap > 0.05 * size || gap.is_nan() {
            return Some(at);
        } else if expected[at].abs() > 0.01 * size {
            notable += 1;
            off.extend((gap > 5e-4 * expected[at].abs()).then_some(at));
        }
    }
    off.first().copied().filter(|_| 2 * off.len() > notable)
}

/// How far a gradient moves when the inputs are rounded as `f32` rounds them.
fn sensitivity(subject: &Subject<'_>, inputs: &[Tensor], point: &Point<'_>, input: usize) -> Verdict<f64> {
    let mut most = 0.0f64;
    for _ in 0..4 {
        let (_, gradients) = results(subject, point, &shaken(point.trial, inputs, 2e-7)?, &point.douts)?;
        let moved = gradients.get(input).map_or(Ok(Vec::new()), values_of)?;
        most = moved.iter().zip(&point.gradients[input]).fold(most, |most, (a, b)| most.max((a - b).abs()));
    }
    Ok(most)
}
