//! Normalises groups of neighbouring channels, in one pass for the sums and one for the result.

use super::channels::Channels;
use super::moments::{Moments, add, backward_terms, forward_terms};
use crate::prelude::*;

/// The elements whose mean is a group's first centre.
const PROBES: usize = 16;
/// The squared distance from the mean, in variances, beyond which a centre loses digits and is replaced.
const FARTHEST: f64 = 4.0;

/// A normalisation of a tensor that is not empty. Its parameters are repeated along the channels.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub(super) channels: Channels,
    /// The channels in a group.
    pub(super) size: usize,
    pub(super) epsilon: f64,
}

/// The centre and the sums of each channel, and the moments of each group.
struct Statistics<T, const K: usize> {
    centers: Vec<T>,
    sums: Vec<[f64; K]>,
    moments: Vec<Moments>,
}

fn repeated<T: Real>(parameter: &[T], channel: usize) -> f64 {
    parameter[channel % parameter.len()].to_f64()
}

impl Groups {
    /// Returns the mean of each group, with its other moments.
    pub(super) fn forward<T: Real>(self, x: &[T], [scale, bias]: [&[T]; 2], y: &mut [T]) -> Vec<(f64, Moments)> {
        let Statistics { centers, moments, .. } =
            self.statistics(x, &|centers| self.channels.sums([x, x], centers, |c, _| forward_terms(c)));
        let coefficients = |(channel, &center): (usize, &T)| {
            let Moments { offset, rstd, .. } = moments[channel / self.size];
            let slope = rstd * repeated(scale, channel);
            [center, T::of(slope), T::of(repeated(bias, channel) - offset * slope)]
        };
        self.channels.affine(y, x, &centers.iter().enumerate().map(coefficients).collect::<Vec<_>>());
        let with_mean = |(center, moments): (&T, Moments)| (center.to_f64() + moments.offset, moments);
        centers.iter().step_by(self.size).zip(moments).map(with_mean).collect()
    }

    pub(super) fn backward<T: Real>(self, x: &[T], dy: &[T], scale: &[T], dx: &mut [T], dparameters: [&mut [T]; 2]) {
        let Statistics { centers, sums, moments } =
            self.statistics(x, &|centers| self.channels.sums([x, dy], centers, backward_terms));
        let (mut coefficients, mut totals) = (Vec::with_capacity(sums.len()), vec![[0.0; 2]; scale.len()]);
        for (group, moments) in moments.iter().enumerate() {
            let (channels, mut scaled) = (group * self.size..(group + 1) * self.size, [0.0; 2]);
            for channel in channels.clone() {
                let [_, _, sum, products] = sums[channel];
                add(&mut scaled, [sum, products].map(|total| total * repeated(scale, channel)));
                add(&mut totals[channel % scale.len()], [(products - moments.offset * sum) * moments.rstd, sum]);
            }
            let [slope, shift] = moments.gradient_coefficients(scaled).map(T::of);
            let gain = |channel| T::of(moments.rstd * repeated(scale, channel));
            coefficients.extend(channels.map(|channel| [centers[channel], gain(channel), slope, shift]));
        }
        self.channels.map(dx, [x, dy], &coefficients, |x, dy, [center, gain, slope, shift]| {
            dy * gain + (slope * (x - center) + shift)
        });
        for (side, gradient) in dparameters.into_iter().enumerate() {
            gradient.iter_mut().zip(&totals).for_each(|(gradient, totals)| *gradient = T::of(totals[side]));
        }
    }

    /// `sums_about` gives sums that start with the forward terms.
    fn statistics<T: Real, const K: usize>(
        self,
        x: &[T],
        sums_about: &dyn Fn(&[T]) -> Vec<[f64; K]>,
    ) -> Statistics<T, K> {
        let about = |centers: Vec<T>| {
            let sums = sums_about(&centers);
            let of_group = |sums: &[[f64; K]]| {
                let totals = [0, 1].map(|sum| sums.iter().map(|channel| channel[sum]).sum());
                Moments::new(totals, self.elements(), self.epsilon)
            };
            Statistics { centers, moments: sums.chunks_exact(self.size).map(of_group).collect(), sums }
        };
        let groups = 0..self.channels.count / self.size;
        let first = about(groups.flat_map(|group| std::iter::repeat_n(self.probe(x, group), self.size)).collect());
        let is_far = |moments: &Moments| moments.offset.powi(2) > FARTHEST * moments.variance;
        if !first.moments.iter().any(is_far) {
            return first;
        }
        // The other groups keep their centres, so that no result depends on another group's data.
        let moved = |(channel, &center): (usize, &T)| match &first.moments[channel / self.size] {
            moments if is_far(moments) => center + T::of(moments.offset),
            _ => center,
        };
        about(first.centers.iter().enumerate().map(moved).collect())
    }

    fn elements(self) -> usize {
        self.channels.batch * self.size * self.channels.inner
    }

    /// The mean of a few elements of a group. An odd step keeps them from all lying on an image's edge.
    fn probe<T: Real>(self, x: &[T], group: usize) -> T {
        let (run, image) = (self.size * self.channels.inner, self.channels.count * self.channels.inner);
        let places = (0..self.elements()).step_by((self.elements() / PROBES) | 1);
        let share = 1.0 / places.len() as f64;
        T::of(places.map(|place| x[place / run * image + group * run + place % run].to_f64() * share).sum())
    }
}
