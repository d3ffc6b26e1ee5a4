//! Normalises each row of a matrix, in passes that find the row in the first cache.

use std::borrow::Cow;

use bprop::kernel::{parallel, vectorize};

use super::careful::{Careful, Places};
use super::moments::{Moments, PIECE, backward_terms, forward_terms, sums};
use crate::compute::scratch::{OrFail, reserved, scratch};
use crate::prelude::*;

/// The rows that repay a task's own partial sums of the parameters' gradients.
const SHARE_ROWS: usize = 64;

/// A normalisation of rows. Its parameters are repeated along the flattened matrix.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub(super) length: usize,
    /// Whether the mean is subtracted. If it is not, it counts as 0.
    pub(super) is_centered: bool,
    pub(super) epsilon: f64,
}

impl Rows {
    /// The moments are the mean and the variance, or 0 and `rstd` if the mean is not subtracted.
    pub(super) fn forward<T: Real>(self, x: &[T], [gamma, beta]: [&[T]; 2], y: &mut [T], moments: [&mut [T]; 2]) {
        let ([mean, spread], length) = (moments, self.length);
        if x.is_empty() {
            return mean.iter_mut().chain(spread).for_each(|moment| *moment = T::NAN);
        }
        let (gamma, beta, band) = (self.whole_rows(gamma), self.whole_rows(beta), PIECE.div_ceil(length));
        let pieces = y.chunks_mut(band * length).zip(mean.chunks_mut(band).zip(spread.chunks_mut(band)));
        parallel(pieces.enumerate(), |(piece, (y, (mean, spread)))| {
            vectorize(
                #[inline(always)]
                || {
                    for (row, y) in y.chunks_exact_mut(length).enumerate() {
                        let start = (piece * band + row) * length;
                        let (x, at) = (&x[start..][..length], start % gamma.len());
                        let center = self.center(x);
                        let moments = self.moments(sums([x, x, x], |x, _, _| forward_terms(x - center)));
                        let (gamma, beta) = (&gamma[at..], &beta[at..]);
                        let [own, variance, rstd] = if moments.are_sound::<T>() {
                            let (offset, rstd) = (T::of(moments.offset), T::of(moments.rstd));
                            for ((y, &x), (&gamma, &beta)) in y.iter_mut().zip(x).zip(gamma.iter().zip(beta)) {
                                *y = (x - center - offset) * rstd * gamma + beta;
                            }
                            [(center + offset).to_f64(), moments.variance, moments.rstd]
                        } else {
                            self.careful(x).forward(self.places(), [x, gamma, beta], y)
                        };
                        (mean[row], spread[row]) = (T::of(own), T::of(if self.is_centered { variance } else { rstd }));
                    }
                },
            );
        });
    }

    pub(super) fn backward<T: Real>(self, x: &[T], dy: &[T], gamma: &[T], dx: &mut [T], dparameters: [&mut [T]; 2]) {
        if x.is_empty() {
            return dparameters.into_iter().for_each(|gradient| gradient.fill(T::ZERO));
        }
        let (gamma, length) = (self.whole_rows(gamma), self.length);
        let period = gamma.len();
        let piece = PIECE.div_ceil(period).max(SHARE_ROWS.min((x.len() / period).div_ceil(2))) * period;
        let mut shares = scratch(T::ZERO, x.len().div_ceil(piece) * 2 * period);
        parallel(dx.chunks_mut(piece).zip(shares.chunks_mut(2 * period)).enumerate(), |(index, (dx, share))| {
            let (dgamma, dbeta) = share.split_at_mut(period);
            vectorize(
                #[inline(always)]
                || {
                    for (row, dx) in dx.chunks_exact_mut(length).enumerate() {
                        let (start, at) = (index * piece + row * length, row * length % period);
                        let inputs = [&x[start..][..length], &dy[start..][..length], &gamma[at..][..length]];
                        self.backward_row(inputs, dx, &mut dgamma[at..][..length], &mut dbeta[at..][..length]);
                    }
                },
            );
        });
        for (side, gradient) in dparameters.into_iter().enumerate() {
            let (mut totals, size) = (scratch(0.0, gradient.len()), gradient.len());
            for repeat in shares.chunks_exact(period).skip(side).step_by(2).flat_map(|share| share.chunks_exact(size)) {
                totals.iter_mut().zip(repeat).for_each(|(total, term)| *total += term.to_f64());
            }
            gradient.iter_mut().zip(&*totals).for_each(|(gradient, &total)| *gradient = T::of(total));
        }
    }

    #[inline(always)]
    fn backward_row<T: Real>(self, [x, dy, gamma]: [&[T]; 3], dx: &mut [T], dgamma: &mut [T], dbeta: &mut [T]) {
        let center = self.center(x);
        let [sum, squares, g, products] = sums([x, dy, gamma], |x, dy, gamma| backward_terms(x - center, dy * gamma));
        let moments = self.moments([sum, squares]);
        if !(moments.are_sound::<T>() && (g + products).is_finite()) {
            return self.careful(x).backward(self.places(), [x, dy, gamma], dx, |at, [scale, bias]| {
                dgamma[at] += T::of(scale);
                dbeta[at] += T::of(bias);
            });
        }
        let [slope, shift] = moments.gradient_coefficients([if self.is_centered { g } else { 0.0 }, products]);
        let (slope, shift, offset, rstd) = (T::of(slope), T::of(shift), T::of(moments.offset), T::of(moments.rstd));
        let outputs = dx.iter_mut().zip(dgamma).zip(dbeta);
        for (((dx, dgamma), dbeta), ((&x, &dy), &gamma)) in outputs.zip(x.iter().zip(dy).zip(gamma)) {
            *dx = dy * gamma * rstd + (slope * (x - center) + shift);
            *dgamma += dy * ((x - center - offset) * rstd);
            *dbeta += dy;
        }
    }

    fn places(self) -> impl Places {
        (0..self.length).map(|at| (at, at))
    }

    fn careful<T: Real>(self, x: &[T]) -> Careful {
        Careful::new(x, self.places(), self.is_centered, self.epsilon)
    }

    #[inline(always)]
    fn center<T: Real>(self, x: &[T]) -> T {
        if self.is_centered { T::of(sums([x, x, x], |x, _, _| [x])[0] / self.length as f64) } else { T::ZERO }
    }

    #[inline(always)]
    fn moments(self, [sum, squares]: [f64; 2]) -> Moments {
        Moments::new([if self.is_centered { sum } else { 0.0 }, squares], self.length, self.epsilon)
    }

    /// A parameter, repeated if it is shorter than a row.
    #[inline(never)]
    fn whole_rows<T: Real>(self, parameter: &[T]) -> Cow<'_, [T]> {
        if parameter.len() >= self.length {
            return parameter.into();
        }
        let mut row = reserved(self.length).or_fail();
        (0..self.length / parameter.len()).for_each(|_| row.extend_from_slice(parameter));
        row.into()
    }
}
