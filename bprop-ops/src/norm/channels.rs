//! Passes over a tensor in which each channel has its own sums or coefficients.

use bprop::kernel::{parallel, vectorize};

use super::moments::{LANES, PIECE, add, sums};
use crate::compute::scratch::{OrFail, filled, reserved, scratch};
use crate::prelude::*;

/// The images that repay a task's own partial sums.
const SHARE_IMAGES: usize = 64;

/// A tensor `[batch, count, inner]`.
///
/// Vectors run along the inner axis, or, if that is too short, along a whole image.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub(super) batch: usize,
    pub(super) count: usize,
    pub(super) inner: usize,
}

impl Channels {
    /// Those on axis 1.
    pub(super) fn of(shape: &Shape) -> Self {
        let (batch, count, inner) = shape.around(1);
        Self { batch, count, inner }
    }

    /// For each channel, the sums of `terms(x - center, dy)`. The tensor is not empty.
    #[inline(never)]
    pub(super) fn sums<T: Real, const K: usize>(
        self,
        [x, dy]: [&[T]; 2],
        centers: &[T],
        terms: impl Fn(T, T) -> [T; K] + Sync,
    ) -> Vec<[f64; K]> {
        let Self { batch, count, inner } = self;
        if inner < LANES {
            return self.sums_along_images([x, dy], centers, terms);
        }
        let (mut totals, band) = (filled([0.0; K], count).or_fail(), PIECE.div_ceil(batch * inner));
        parallel(totals.chunks_mut(band).enumerate(), |(piece, totals)| {
            vectorize(
                #[inline(always)]
                || {
                    for image in 0..batch {
                        for (channel, totals) in (piece * band..).zip(totals.iter_mut()) {
                            let (start, center) = ((image * count + channel) * inner, centers[channel]);
                            let (x, dy) = (&x[start..][..inner], &dy[start..]);
                            add(totals, sums([x, dy, x], |x, dy, _| terms(x - center, dy)));
                        }
                    }
                },
            );
        });
        totals
    }

    #[inline(never)]
    fn sums_along_images<T: Real, const K: usize>(
        self,
        [x, dy]: [&[T]; 2],
        centers: &[T],
        terms: impl Fn(T, T) -> [T; K] + Sync,
    ) -> Vec<[f64; K]> {
        let (width, centers) = (self.count * self.inner, self.spread(centers));
        let piece = PIECE.div_ceil(width).max(SHARE_IMAGES) * width;
        let mut shares = scratch(0.0, x.len().div_ceil(piece) * K * width);
        parallel(shares.chunks_mut(K * width).zip(x.chunks(piece).zip(dy.chunks(piece))), |(share, (x, dy))| {
            vectorize(
                #[inline(always)]
                || {
                    for (x, dy) in x.chunks_exact(width).zip(dy.chunks_exact(width)) {
                        for sum in 0..K {
                            for (total, ((&x, &dy), &center)) in
                                share[sum * width..].iter_mut().zip(x.iter().zip(dy).zip(&centers))
                            {
                                *total += terms(x - center, dy)[sum].to_f64();
                            }
                        }
                    }
                },
            );
        });
        let mut totals = filled([0.0; K], self.count).or_fail();
        for (index, share) in shares.chunks_exact(width).enumerate() {
            for (totals, places) in totals.iter_mut().zip(share.chunks_exact(self.inner)) {
                totals[index % K] += places.iter().sum::<f64>();
            }
        }
        totals
    }

    /// Writes `function(x, dy, coefficients of the channel)`.
    pub(super) fn map<T: Real, const K: usize>(
        self,
        out: &mut [T],
        [x, dy]: [&[T]; 2],
        coefficients: &[[T; K]],
        function: impl Fn(T, T, [T; K]) -> T + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let is_short = self.inner < LANES;
        let length = if is_short { self.count * self.inner } else { self.inner };
        let by_place = if is_short { self.spread(coefficients) } else { Vec::new() };
        let band = PIECE.div_ceil(length);
        parallel(out.chunks_mut(band * length).enumerate(), |(piece, out)| {
            vectorize(
                #[inline(always)]
                || {
                    for (line, out) in (piece * band..).zip(out.chunks_exact_mut(length)) {
                        let elements = out.iter_mut().zip(x[line * length..].iter().zip(&dy[line * length..]));
                        if is_short {
                            for ((out, (&x, &dy)), &own) in elements.zip(&by_place) {
                                *out = function(x, dy, own);
                            }
                        } else {
                            let own = coefficients[line % self.count];
                            for (out, (&x, &dy)) in elements {
                                *out = function(x, dy, own);
                            }
                        }
                    }
                },
            );
        });
    }

    /// The value of its channel for each place in an image.
    #[inline(never)]
    fn spread<V: Copy>(self, values: &[V]) -> Vec<V> {
        let mut places = reserved(self.count * self.inner).or_fail();
        values.iter().for_each(|&value| places.resize(places.len() + self.inner, value));
        places
    }

    /// Writes `(x - center) * slope + shift`, from those three coefficients.
    #[inline(never)]
    pub(super) fn affine<T: Real>(self, y: &mut [T], x: &[T], coefficients: &[[T; 3]]) {
        self.map(y, [x, x], coefficients, |x, _, [center, slope, shift]| (x - center) * slope + shift);
    }
}
