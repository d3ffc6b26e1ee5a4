//! A batch of examples under `vmap`, against the same examples one by one.

use super::numbers::{all_values, largest};
use super::point::{Point, gradient_of};
use super::shapes::shaken;
use super::trial::{Fault, Flat, Subject, Verdict};
use crate::engine::batch::stacked;
use crate::transform::vmap_flat;
use crate::util::CollectCold;
use crate::{Result, Tensor};

const EXAMPLES: usize = 3;
/// How far the floats of the later examples are moved.
const SPREAD: f64 = 0.02;

pub(super) fn check(subject: &Subject<'_>, inputs: &[Tensor], point: &Point<'_>) -> Verdict {
    let all = [inputs, &point.douts].concat();
    let moved = (1..EXAMPLES).map(|_| shaken(point.trial, &all, SPREAD));
    let examples = std::iter::once(Ok(all.clone())).chain(moved).collect_cold::<Result<Vec<_>>>()?;
    let (count, varied) = (inputs.len(), subject.varied(inputs));
    // The gradient too, for the sake of its kernels.
    let with_gradient = |all: &[Tensor]| {
        let floats = |some: &[Tensor]| {
            let mut inputs = all[..count].to_vec();
            varied.iter().zip(some).for_each(|(&at, input)| inputs[at] = input.clone());
            Ok((subject.function)(&inputs)?.into_iter().filter(super::trial::has_gradient).collect_cold())
        };
        let primals: Vec<Tensor> = varied.iter().map(|&at| all[at].clone()).collect_cold();
        let gradients = if primals.is_empty() { primals } else { gradient_of(&floats, &primals, &all[count..])? };
        Ok([(subject.function)(&all[..count])?, gradients].concat())
    };
    compare(point, &with_gradient, &examples, &|_| true, "all inputs")?;
    (0..count).filter(|_| count > 1).try_for_each(|alone| {
        compare(point, &with_gradient, &examples, &|at| at == alone, &format!("{} alone", subject.names[alone]))
    })
}

fn compare(
    point: &Point<'_>,
    f: Flat<'_>,
    examples: &[Vec<Tensor>],
    is_batched: &dyn Fn(usize) -> bool,
    what: &str,
) -> Verdict {
    let column = |at: usize| examples.iter().map(|example| example[at].clone()).collect_cold::<Vec<_>>();
    let positions = 0..examples[0].len();
    let argument = |at: usize| match is_batched(at) {
        true => Ok((stacked(&column(at))?, Some(0))),
        false => Ok((examples[0][at].clone(), None)),
    };
    let of_one = |inputs: Vec<Tensor>| Ok(f(&inputs)?.into_iter().map(|result| (result, Some(0))).collect_cold());
    let found =
        all_values(&vmap_flat(Box::new(of_one), positions.clone().map(argument).collect_cold::<Result<_>>()?)?)?;
    for (index, example) in examples.iter().enumerate() {
        let own = |at: usize| if is_batched(at) { example[at].clone() } else { examples[0][at].clone() };
        for (result, (found, expected)) in
            found.iter().zip(all_values(&f(&positions.clone().map(own).collect_cold::<Vec<_>>())?)?).enumerate()
        {
            let found = &found[index * expected.len()..][..expected.len()];
            if let Some(at) = point.precision.difference(
                found,
                &expected,
                point.precision.noise(point.magnitude + largest(&expected)),
            ) {
                return Err(Fault::wrong(format_args!(
                    "under `vmap` of {what}, element {at} of result {result} (the outputs, then the gradients) is {:?} \
                     for example {index}, but alone it is {:?}",
                    found[at], expected[at]
                )));
            }
        }
    }
    Ok(())
}
