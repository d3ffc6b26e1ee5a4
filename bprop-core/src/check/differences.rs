//! Finite differences that know their own error.
//!
//! Steps are relative to the data. Most derivatives agree at the first one. For the others a ladder of steps finds the
//! best estimate, and only a difference far beyond that estimate's error is a mistake.

use super::numbers::{all_values, dot, largest, like, scale, unit, values_of};
use super::point::{Point, gradient_of};
use super::shapes::shaken;
use super::trial::Origin;
use crate::error::contain_panic;
use crate::util::CollectCold;
use crate::{Result, Tensor};

/// How many times its estimated error a difference must be.
const MARGIN: f64 = 30.0;
const MOST_RUNGS: f64 = 20.0;

pub(super) enum Judgement {
    Agrees,
    /// At a kink, a jump or a pole, or where rounding hides the slope.
    Unclear,
    Differs(f64),
}

#[derive(Clone, Copy)]
struct Estimate {
    slope: f64,
    error: f64,
}

/// The differences of the weighted sum of a point's outputs.
#[derive(Clone)]
pub(super) struct Differences<'a> {
    point: &'a Point<'a>,
    douts: Vec<Tensor>,
    weights: Vec<Vec<f64>>,
    outputs: Vec<Vec<f64>>,
    magnitude: f64,
}

impl<'a> Differences<'a> {
    pub(super) fn new(point: &'a Point<'a>, douts: &[Tensor]) -> Result<Self> {
        let outputs = all_values(&(point.reference)(&point.inputs)?)?;
        Ok(Self { point, douts: douts.to_vec(), weights: all_values(douts)?, outputs, magnitude: point.magnitude })
    }

    /// These differences, with the rounding of their own terms alone. Higher orders keep that of the lower ones.
    pub(super) fn sized_by(&self, gradients: &[Vec<f64>]) -> Self {
        let terms = self.outputs.iter().zip(&self.weights).chain(gradients.iter().zip(&self.point.values));
        let magnitude = if self.point.order == 1 { terms.map(|(a, b)| dot(a, b).1).sum() } else { self.magnitude };
        Self { magnitude, ..self.clone() }
    }

    pub(super) fn has_nan(&self) -> bool {
        self.outputs.iter().flatten().any(|output| output.is_nan())
    }

    /// A random direction in which each element moves by about its own size.
    pub(super) fn direction(&self, input: usize) -> Vec<f64> {
        let (values, whole) = (&self.point.values[input], scale(&self.point.values[input]));
        self.point
            .trial
            .draws(values.len())
            .iter()
            .zip(values)
            .map(|(draw, &value)| draw * unit(value, whole))
            .collect_cold()
    }

    /// The direction in which one element alone moves, and by how much.
    pub(super) fn axis(&self, input: usize, element: usize) -> (Vec<f64>, f64) {
        let values = &self.point.values[input];
        let mut direction = vec![0.0; values.len()];
        direction[element] = unit(values[element], scale(values));
        (direction.clone(), direction[element])
    }

    /// The change of the sum after a step, and its rounding error. It is NaN where the function refuses the step.
    fn rise(&self, input: usize, direction: &[f64], step: f64) -> (f64, f64) {
        let outputs = || {
            let moved: Vec<f64> =
                self.point.values[input].iter().zip(direction).map(|(x, along)| x + step * along).collect_cold();
            let mut inputs = self.point.inputs.clone();
            inputs[input] = like(&inputs[input], &moved)?;
            all_values(&(self.point.reference)(&inputs)?)
        };
        let is_alike = |outputs: &Vec<Vec<f64>>| outputs.iter().map(Vec::len).eq(self.outputs.iter().map(Vec::len));
        let Some(outputs) = contain_panic(outputs).ok().filter(is_alike) else { return (f64::NAN, 0.0) };
        // Outputs are subtracted before they are summed, so that a huge one that stays cannot drown the others.
        let (mut rise, mut squares, size) = (0.0, 0.0, self.magnitude.max(f64::MIN_POSITIVE));
        for ((after, before), weights) in outputs.iter().zip(&self.outputs).zip(&self.weights) {
            for at in 0..after.len() {
                if after[at] != before[at] && before[at].is_finite() && weights[at] != 0.0 {
                    let share = weights[at] * before[at] / size;
                    rise += weights[at] * (after[at] - before[at]);
                    squares += share * share;
                }
            }
        }
        (rise, self.point.precision.epsilon * size * f64::sqrt(squares))
    }

    /// A central difference of the fourth order.
    fn estimate(&self, input: usize, direction: &[f64], step: f64) -> Estimate {
        let [(up, rounding), (down, _), (far_up, _), (far_down, _)] =
            [1.0, -1.0, 2.0, -2.0].map(|times| self.rise(input, direction, times * step));
        let (near, far) = ((up - down) / (2.0 * step), (far_up - far_down) / (4.0 * step));
        // This is the jump of the slope at a kink, and next to nothing on a smooth function.
        let kink = (2.0 * (up + down) - (far_up + far_down) / 2.0) / step;
        Estimate { slope: near + (near - far) / 3.0, error: (near - far).abs() / 3.0 + kink.abs() + rounding / step }
    }

    fn first_step(&self) -> f64 {
        self.point.precision.epsilon.powf(0.27)
    }

    /// The slope at the first step, for a diagnosis.
    pub(super) fn slope(&self, input: usize, element: usize) -> f64 {
        let (direction, unit) = self.axis(input, element);
        self.estimate(input, &direction, self.first_step()).slope / unit
    }

    /// How far the rule's own slope moves when the inputs are rounded otherwise.
    fn rule_noise(&self, input: usize, direction: &[f64], claimed: f64) -> f64 {
        let Point { trial, actual, inputs, precision, .. } = self.point;
        let change = || {
            let gradients = gradient_of(actual, &shaken(trial, inputs, 4.0 * precision.epsilon)?, &self.douts)?;
            Ok((dot(&values_of(&gradients[input])?, direction).0 - claimed).abs())
        };
        (0..3).flat_map(|_| contain_panic(change)).fold(0.0, f64::max)
    }

    /// Whether the slope along a direction is the `claimed` one.
    pub(super) fn judge(&self, input: usize, direction: &[f64], claimed: f64) -> Judgement {
        let (precision, noise) = (self.point.precision, self.point.precision.noise(self.magnitude));
        let is_close = |slope: f64, noise: f64| {
            claimed.is_finite() && (claimed - slope).abs() <= precision.tolerance * claimed.abs() + noise
        };
        if is_close(self.estimate(input, direction, self.first_step()).slope, noise) {
            return Judgement::Agrees;
        }
        // The scale on which the function changes may be an element's own, that of its tensor, or 1.
        let reach = (largest(&self.point.values[input]).max(1.0) / largest(direction)).max(1.0);
        let (finest, coarsest) = (precision.epsilon.powf(0.7), reach / 16.0);
        let rungs = (coarsest / finest).log(8.0).ceil().min(MOST_RUNGS);
        let (mut best, mut finer): (Option<Estimate>, Option<Estimate>) = (None, None);
        for rung in 0..=rungs as i32 {
            let mut estimate =
                self.estimate(input, direction, finest * (coarsest / finest).powf(f64::from(rung) / rungs));
            if estimate.slope != 0.0 && is_close(estimate.slope, 0.0) {
                return Judgement::Agrees;
            }
            // A step too short to change anything says nothing, unless the longer ones change nothing either.
            if best.is_some_and(|best| best.slope == 0.0 && best.error == 0.0)
                && estimate.slope.is_finite()
                && estimate.slope != 0.0
                && estimate.error < 0.5 * estimate.slope.abs()
            {
                best = None;
            }
            let Some(before) = finer.replace(estimate).filter(|before| before.slope.is_finite()) else { continue };
            estimate.error += (estimate.slope - before.slope).abs() / 8.0;
            // A long step may pass over a narrow feature, so it must confirm the shorter ones.
            let improves = |best: Estimate| {
                estimate.error < best.error && (estimate.slope - best.slope).abs() <= MARGIN * best.error
            };
            if estimate.error.is_finite() && best.is_none_or(improves) {
                best = Some(estimate);
            }
        }
        let has_poles = self.outputs.iter().flatten().any(|output| !output.is_finite());
        match best {
            Some(Estimate { slope, error }) if is_close(slope, noise + MARGIN * error) => {
                if MARGIN * error <= noise + 0.1 * claimed.abs() { Judgement::Agrees } else { Judgement::Unclear }
            }
            // Inside the function, `f32` may have rounded the whole step away.
            Some(Estimate { slope: 0.0, .. })
                if precision.epsilon > f64::EPSILON && self.point.origin == Origin::Invented =>
            {
                Judgement::Unclear
            }
            Some(Estimate { slope, .. }) if is_close(slope, MARGIN * self.rule_noise(input, direction, claimed)) => {
                Judgement::Unclear
            }
            Some(Estimate { slope, error }) if claimed.is_finite() || !has_poles && MARGIN * error <= slope.abs() => {
                Judgement::Differs(slope)
            }
            _ => Judgement::Unclear,
        }
    }
}
