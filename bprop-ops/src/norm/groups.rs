//! Normalises groups of neighbouring channels, in one pass for the sums and one for the result.

use super::careful::{Careful, Places};
use super::channels::Channels;
use super::moments::{Moments, add, backward_terms, forward_terms};
use crate::compute::scratch::{OrFail, collected, filled, reserved};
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
    /// Returns the mean, the variance and `rstd` of each group.
    pub(super) fn forward<T: Real>(self, x: &[T], [scale, bias]: [&[T]; 2], y: &mut [T]) -> Vec<[f64; 3]> {
        let Statistics { centers, moments, .. } =
            self.statistics(x, &|centers| self.channels.sums([x, x], centers, |c, _| forward_terms(c)));
        let coefficients = |(channel, &center): (usize, &T)| {
            let Moments { offset, rstd, .. } = moments[channel / self.size];
            let slope = rstd * repeated(scale, channel);
            [center, T::of(slope), T::of(repeated(bias, channel) - offset * slope)]
        };
        self.channels.affine(y, x, &collected(centers.iter().enumerate().map(coefficients)).or_fail());
        let found = moments.iter().enumerate().map(|(group, moments)| {
            if moments.are_sound::<T>() {
                return [centers[group * self.size].to_f64() + moments.offset, moments.variance, moments.rstd];
            }
            let places = self.places(group, scale.len());
            Careful::new(x, places.clone(), true, self.epsilon).forward(places, [x, scale, bias], y)
        });
        collected(found).or_fail()
    }

    pub(super) fn backward<T: Real>(self, x: &[T], dy: &[T], scale: &[T], dx: &mut [T], dparameters: [&mut [T]; 2]) {
        let Statistics { centers, sums, moments } =
            self.statistics(x, &|centers| self.channels.sums([x, dy], centers, backward_terms));
        let (mut coefficients, mut totals) = (reserved(sums.len()).or_fail(), filled([0.0; 2], scale.len()).or_fail());
        let is_sound = |group: usize| {
            let is_finite = |[_, _, sum, products]: &[f64; 4]| (sum + products).is_finite();
            moments[group].are_sound::<T>() && sums[group * self.size..][..self.size].iter().all(is_finite)
        };
        for (group, moments) in moments.iter().enumerate() {
            let (channels, mut scaled) = (group * self.size..(group + 1) * self.size, [0.0; 2]);
            for channel in if is_sound(group) { channels.clone() } else { 0..0 } {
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
        for group in (0..moments.len()).filter(|&group| !is_sound(group)) {
            let places = self.places(group, scale.len());
            let careful = Careful::new(x, places.clone(), true, self.epsilon);
            careful.backward(places, [x, dy, scale], dx, |own, terms| add(&mut totals[own], terms));
        }
        for (side, gradient) in dparameters.into_iter().enumerate() {
            gradient.iter_mut().zip(&totals).for_each(|(gradient, totals)| *gradient = T::of(totals[side]));
        }
    }

    /// `sums_about` gives sums that start with the forward terms.
    #[inline(never)]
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
            Statistics { centers, moments: collected(sums.chunks_exact(self.size).map(of_group)).or_fail(), sums }
        };
        let mut centers = reserved(self.channels.count).or_fail();
        let groups = 0..self.channels.count / self.size;
        groups.for_each(|group| centers.resize(centers.len() + self.size, self.probe(x, group)));
        let first = about(centers);
        let is_far = |moments: &Moments| moments.offset.powi(2) > FARTHEST * moments.variance;
        if !first.moments.iter().any(is_far) {
            return first;
        }
        // The other groups keep their centres, so that no result depends on another group's data.
        let moved = |(channel, &center): (usize, &T)| match &first.moments[channel / self.size] {
            moments if is_far(moments) => center + T::of(moments.offset),
            _ => center,
        };
        about(collected(first.centers.iter().enumerate().map(moved)).or_fail())
    }

    fn elements(self) -> usize {
        self.channels.batch * self.size * self.channels.inner
    }

    /// Those of a group, for this many parameters.
    fn places(self, group: usize, parameters: usize) -> impl Places {
        (0..self.elements()).map(move |element| {
            let at = self.position(group, element);
            (at, at / self.channels.inner % parameters)
        })
    }

    /// Where an element of a group lies in the tensor.
    fn position(self, group: usize, element: usize) -> usize {
        let (run, image) = (self.size * self.channels.inner, self.channels.count * self.channels.inner);
        element / run * image + group * run + element % run
    }

    /// The mean of a few elements of a group. An odd step keeps them from all lying on an image's edge.
    #[inline(never)]
    fn probe<T: Real>(self, x: &[T], group: usize) -> T {
        let places = (0..self.elements()).step_by((self.elements() / PROBES) | 1);
        let share = 1.0 / places.len() as f64;
        T::of(places.map(|place| x[self.position(group, place)].to_f64() * share).sum())
    }
}
