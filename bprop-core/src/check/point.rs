//! Computes each derivative at one point in several ways.
//!
//! The gradient is itself a function, of the inputs and the douts. Checking that function's gradient in turn gives
//! the next order.

use super::declarations;
use super::diagnosis::diagnosis;
use super::differences::{Differences, Judgement};
use super::numbers::{Precision, all_values, dot, like, scale};
use super::trial::{Fault, Flat, Origin, Trial, Verdict};
use super::variants::check_subsets;
use crate::engine::graph::Routine;
use crate::transform::compile;
use crate::util::CollectCold;
use crate::{DTypeExt, Operand, Result, Tensor, error, jvp, vjp};

/// The most elements of an input that are varied one by one.
pub(super) const FEW: usize = 256;
/// The most outputs that are also weighted one by one.
const FEW_OUTPUTS: usize = 8;

/// A function where it is differentiated, with the gradient that its rules give there.
pub(super) struct Point<'a> {
    pub(super) trial: &'a Trial<'a>,
    pub(super) actual: Flat<'a>,
    /// What finite differences are taken of.
    pub(super) reference: Flat<'a>,
    pub(super) inputs: Vec<Tensor>,
    pub(super) names: Vec<String>,
    pub(super) origin: Origin,
    pub(super) precision: Precision,
    pub(super) order: usize,
    pub(super) values: Vec<Vec<f64>>,
    pub(super) outputs: Vec<Vec<f64>>,
    pub(super) douts: Vec<Tensor>,
    pub(super) gradients: Vec<Vec<f64>>,
    /// The size of the terms that the weighted outputs and their derivatives are made of, at every order so far.
    pub(super) magnitude: f64,
}

pub(super) fn gradient_of(function: Flat<'_>, inputs: &[Tensor], douts: &[Tensor]) -> Result<Vec<Tensor>> {
    vjp(|inputs: &Vec<Tensor>| function(inputs), &inputs.to_vec())?.1.apply_once(&douts.to_vec())
}

/// A function as `jit` compiles it, and its results.
pub(super) fn compiled(function: Flat<'_>, inputs: &[Tensor]) -> Result<(Routine, Vec<Tensor>)> {
    let (_, routine) = compile(&|inputs: &Vec<Tensor>| function(inputs), &inputs.to_vec())?;
    let results = routine.run(&routine.reads().iter().map(|&leaf| &inputs[leaf]).collect_cold::<Vec<_>>())?;
    let results = results.into_iter().map(|result| result.ok_or_else(|| error!(Type, "a result is not a tensor")));
    Ok((routine, results.collect_cold::<Result<_>>()?))
}

impl<'a> Point<'a> {
    pub(super) fn first(
        trial: &'a Trial<'a>,
        [actual, reference]: [Flat<'a>; 2],
        inputs: Vec<Tensor>,
        names: Vec<String>,
        origin: Origin,
        is_single: bool,
    ) -> Result<Self> {
        let (precision, (values, outputs, douts, gradients)) = (Precision::of(is_single), Default::default());
        Self {
            trial,
            actual,
            reference,
            inputs,
            names,
            origin,
            precision,
            order: 1,
            values,
            outputs,
            douts,
            gradients,
            magnitude: 0.0,
        }
        .evaluated(&[])
    }

    /// Draws the douts, at these scales or else at 1, and takes the gradient.
    fn evaluated(mut self, scales: &[f64]) -> Result<Self> {
        let outputs = (self.actual)(&self.inputs)?;
        (self.values, self.outputs) = (all_values(&self.inputs)?, all_values(&outputs)?);
        for (at, (output, values)) in outputs.iter().zip(&self.outputs).enumerate() {
            let mut weights = self.trial.draws(values.len());
            scales.get(at).into_iter().for_each(|scale| weights.iter_mut().for_each(|weight| *weight *= scale));
            self.magnitude += dot(values, &weights).1;
            self.douts.push(like(output, &weights)?);
        }
        self.gradients = all_values(&gradient_of(self.actual, &self.inputs, &self.douts)?)?;
        self.magnitude += self.gradients.iter().zip(&self.values).map(|(gradient, x)| dot(gradient, x).1).sum::<f64>();
        Ok(self)
    }

    /// With `is_plain`, the declarations of the calls in it are tested too.
    pub(super) fn check(&self, last_order: usize, is_plain: bool) -> Verdict {
        if self.order > last_order {
            return Ok(());
        }
        let count = self.inputs.len();
        let all = [&self.inputs[..], &self.douts].concat();
        let actual = |all: &[Tensor]| gradient_of(self.actual, &all[..count], &all[count..]);
        let graph = compiled(&actual, &all);
        if let (Ok((routine, _)), true) = (&graph, is_plain && self.order == 1) {
            declarations::of_routine(self.trial, routine, &all)?;
        }
        let agreed = self.check_differences()?;
        match graph {
            Ok((_, gradients)) => self.require_gradients(&self.gradients, &gradients, "graph mode gives")?,
            // A function may read its data, as a rule may not.
            Err(error) if self.trial.is_of_function => self.trial.note(format_args!("it cannot be compiled: {error}")),
            Err(error) => return Err(error.into()),
        }
        if is_plain && self.order == 1 && self.origin != Origin::Invented {
            check_subsets(self)?;
        }
        for (input, direction) in &agreed {
            match self.check_forward(*input, direction) {
                // It transposes the rule, which takes the rules of a second derivative.
                Err(Fault::Refused(error)) if self.order == last_order => {
                    self.trial.note(format_args!("order {} has no forward derivative: {error}", self.order));
                }
                verdict => verdict?,
            }
        }
        if self.order == last_order {
            return Ok(());
        }
        let reference = |all: &[Tensor]| gradient_of(self.reference, &all[..count], &all[count..]);
        let names = self
            .names
            .iter()
            .cloned()
            .chain((0..self.douts.len()).map(|at| format!("dout {at} of order {}", self.order)));
        let (values, outputs, douts, gradients) = Default::default();
        let next = Point {
            actual: &actual,
            reference: &reference,
            inputs: all,
            names: names.collect_cold(),
            order: self.order + 1,
            values,
            outputs,
            douts,
            gradients,
            ..*self
        };
        // A gradient times its input has the size of the outputs, whatever the units.
        next.evaluated(&self.values.iter().map(|values| scale(values)).collect_cold::<Vec<_>>())?
            .check(last_order, is_plain)
    }

    /// Returns a direction of each input along which the function is smooth, if there is one.
    fn check_differences(&self) -> Verdict<Vec<(usize, Vec<f64>)>> {
        let differences = Differences::new(self, &self.douts)?;
        let is_given = self.origin == Origin::Given;
        if is_given && differences.has_nan() {
            return Err(error!(
                Value,
                "at order {}, an output is NaN; keep the samples within the domain, or state a `domain`", self.order
            )
            .into());
        }
        let (mut agreed, mut unclear) = (Vec::new(), Vec::new());
        for input in (0..self.inputs.len()).filter(|&input| !self.values[input].is_empty()) {
            let is_small = self.values[input].len() <= FEW;
            let by_elements = is_small && self.origin != Origin::Invented && self.trial.settings.directions.is_none();
            let mut is_judged = by_elements && self.check_elements(&differences, input)?;
            let count = if by_elements || self.origin == Origin::Invented {
                1
            } else {
                self.trial.settings.directions.unwrap_or(2)
            };
            for _ in 0..count {
                let direction = differences.direction(input);
                let claimed = dot(&self.gradients[input], &direction).0;
                match differences.judge(input, &direction, claimed) {
                    Judgement::Unclear => continue,
                    Judgement::Agrees if agreed.last().is_none_or(|(last, _)| *last != input) => {
                        agreed.push((input, direction))
                    }
                    Judgement::Agrees => {}
                    Judgement::Differs(found) => {
                        if is_small {
                            self.check_elements(&differences, input)?;
                        }
                        return Err(self.wrong_along(input, claimed, "finite differences give", found));
                    }
                }
                is_judged = true;
            }
            unclear.extend((!is_judged).then_some(&self.names[input]));
        }
        for name in &unclear {
            let doubt = format!("at order {}, finite differences cannot judge the gradient of {name}", self.order);
            if is_given && self.order == 1 && agreed.is_empty() {
                return Err(error!(Value, "{doubt}; keep the samples away from kinks, jumps and poles").into());
            }
            self.trial.note(doubt + " at every point");
        }
        // Each output alone, since a large one drowns the others.
        for output in (0..self.douts.len())
            .filter(|_| (2..=FEW_OUTPUTS).contains(&self.douts.len()) && self.origin != Origin::Invented)
        {
            let douts = self.using(&|other| other == output, false);
            let (gradients, alone) =
                (all_values(&gradient_of(self.actual, &self.inputs, &douts)?)?, Differences::new(self, &douts)?);
            for (input, direction) in &agreed {
                let claimed = dot(&gradients[*input], direction).0;
                if let Judgement::Differs(found) = alone.sized_by(&gradients).judge(*input, direction, claimed) {
                    return Err(self.wrong_along(
                        *input,
                        claimed,
                        &format!("for output {output} alone finite differences give"),
                        found,
                    ));
                }
            }
        }
        Ok(agreed)
    }

    /// Says whether any element could be judged.
    fn check_elements(&self, differences: &Differences<'_>, input: usize) -> Verdict<bool> {
        let mut is_judged = false;
        for (element, &claimed) in self.gradients[input].iter().enumerate() {
            let (direction, unit) = differences.axis(input, element);
            match differences.judge(input, &direction, claimed * unit) {
                Judgement::Unclear => {}
                Judgement::Agrees => is_judged = true,
                Judgement::Differs(found) => {
                    let place = self.place(input, element);
                    let looks = diagnosis(self, differences, input, element)
                        .map(|looks| format!("; {looks}"))
                        .unwrap_or_default();
                    return Err(Fault::wrong(format_args!(
                        "{place}, the rule gives {claimed:?} but finite differences give {:?}{looks}",
                        found / unit
                    )));
                }
            }
        }
        Ok(is_judged)
    }

    fn check_forward(&self, input: usize, direction: &[f64]) -> Verdict {
        let along = |moved: &Tensor| {
            let mut inputs = self.inputs.clone();
            inputs[input] = moved.clone();
            (self.actual)(&inputs)
        };
        let meta = self.inputs[input].meta()?;
        let tangents =
            jvp(along, &self.inputs[input], &super::numbers::tensor_of(meta.dtype, &meta.shape, direction))?.1;
        let (claimed, mut size) = dot(&self.gradients[input], direction);
        let mut forward = 0.0;
        for ((tangent, dout), output) in all_values(&tangents)?.iter().zip(all_values(&self.douts)?).zip(&self.outputs)
        {
            let dout: Vec<f64> = dout
                .iter()
                .zip(output)
                .map(|(&dout, output)| if output.is_finite() { dout } else { 0.0 })
                .collect_cold();
            let (sum, terms) = dot(tangent, &dout);
            (forward, size) = (forward + sum, size.max(terms));
        }
        match self.precision.difference(
            &[forward],
            &[claimed],
            0.01 * self.precision.tolerance * size + self.precision.noise(self.magnitude),
        ) {
            Some(_) => Err(self.wrong_along(input, claimed, "the forward derivative gives", forward)),
            None => Ok(()),
        }
    }

    /// The douts, with zeros for the outputs that are not used: real ones, or those that a rule can test for.
    pub(super) fn using(&self, is_used: &dyn Fn(usize) -> bool, is_symbolic: bool) -> Vec<Tensor> {
        let dout = |(at, dout): (usize, &Tensor)| match dout.known_meta() {
            Some(meta) if !is_used(at) && is_symbolic => Tensor::symbolic_zeros(meta.clone()),
            Some(meta) if !is_used(at) => Tensor::zeros(meta.dtype, &meta.shape),
            _ => dout.clone(),
        };
        self.douts.iter().enumerate().map(dout).collect_cold()
    }

    pub(super) fn require_gradient(&self, input: usize, expected: &[f64], found: &[f64], how: &str) -> Verdict {
        match self.precision.difference(
            found,
            expected,
            self.precision.noise(self.magnitude) / scale(&self.values[input]),
        ) {
            Some(at) => Err(Fault::wrong(format_args!(
                "{}, the rule gives {:?} but {how} {:?}",
                self.place(input, at),
                expected[at],
                found[at]
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn require_gradients(&self, expected: &[Vec<f64>], found: &[Tensor], how: &str) -> Verdict {
        all_values(found)?
            .iter()
            .zip(expected)
            .enumerate()
            .try_for_each(|(input, (found, expected))| self.require_gradient(input, expected, found, how))
    }

    pub(super) fn place(&self, input: usize, element: usize) -> String {
        let (part, element) = match self.inputs[input].dtype().is_complex() {
            true => (["the real part of ", "the imaginary part of "][element % 2], element / 2),
            false => ("", element),
        };
        format!("at order {}, for {part}element {element} of {}", self.order, self.names[input])
    }

    fn wrong_along(&self, input: usize, claimed: f64, how: &str, found: f64) -> Fault {
        let (order, name) = (self.order, &self.names[input]);
        Fault::wrong(format_args!(
            "at order {order}, along a random direction of {name}, the rule gives {claimed:?} but {how} {found:?}"
        ))
    }
}
