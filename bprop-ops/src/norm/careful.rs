//! Normalises one set of elements slowly, in `f64` and in a unit of their own size, where the fast sums do not hold.

use crate::prelude::*;
use crate::reduce::Magnitude;

/// The positions of the elements, each with that of its parameters.
pub(super) trait Places: Iterator<Item = (usize, usize)> + Clone {}

impl<I: Iterator<Item = (usize, usize)> + Clone> Places for I {}

/// The statistics of `(x - origin) / unit`.
pub(super) struct Careful {
    is_centered: bool,
    origin: f64,
    unit: f64,
    mean: f64,
    variance: f64,
    rstd: f64,
}

fn mean_of(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

impl Careful {
    /// Unless it `is_centered`, the mean counts as 0.
    #[cold]
    #[inline(never)]
    pub(super) fn new<T: Real>(x: &[T], places: impl Places, is_centered: bool, epsilon: f64) -> Self {
        let values = places.map(|(at, _)| x[at].to_f64());
        let ends = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) = values.clone().fold(ends, |(low, high), x| (low.min(x), high.max(x)));
        // No distance from the point of the range that is nearest to 0 overflows, and short ones are exact.
        let origin = if is_centered { low.max(high.min(0.0)) } else { 0.0 };
        let unit = Magnitude::power_of_two((high - origin).max(origin - low).max(epsilon.abs().sqrt()));
        let values = values.map(|x| (x - origin) / unit);
        let mean = if is_centered { mean_of(values.clone()) } else { 0.0 };
        let variance = mean_of(values.map(|x| (x - mean).square()));
        Self { is_centered, origin, unit, mean, variance, rstd: (variance + epsilon / unit / unit).sqrt().recip() }
    }

    fn standardized<T: Real>(&self, x: T) -> f64 {
        ((x.to_f64() - self.origin) / self.unit - self.mean) * self.rstd
    }

    /// Returns the mean, the variance and `rstd`.
    #[cold]
    #[inline(never)]
    pub(super) fn forward<T: Real>(&self, places: impl Places, [x, scale, bias]: [&[T]; 3], y: &mut [T]) -> [f64; 3] {
        for (at, own) in places {
            y[at] = T::of(self.standardized(x[at]) * scale[own].to_f64() + bias[own].to_f64());
        }
        [self.origin + self.mean * self.unit, self.variance * self.unit * self.unit, self.rstd / self.unit]
    }

    /// Hands `add` each element's terms of the gradients of its scale and its bias.
    #[cold]
    #[inline(never)]
    pub(super) fn backward<T: Real>(
        &self,
        places: impl Places,
        [x, dy, scale]: [&[T]; 3],
        dx: &mut [T],
        mut add: impl FnMut(usize, [f64; 2]),
    ) {
        let g = |(at, own): (usize, usize)| dy[at].to_f64() * scale[own].to_f64();
        let shift = if self.is_centered { mean_of(places.clone().map(g)) } else { 0.0 };
        let slope = mean_of(places.clone().map(|place| g(place) * self.standardized(x[place.0])));
        for (at, own) in places {
            let (z, dy) = (self.standardized(x[at]), dy[at].to_f64());
            dx[at] = T::of((g((at, own)) - shift - z * slope) * self.rstd / self.unit);
            add(own, [dy * z, dy]);
        }
    }
}
