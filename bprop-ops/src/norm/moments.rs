//! The statistics of a normalisation, from sums taken about a centre near the mean, so that nothing cancels.

use crate::compute::conv::keep_loop_scalar;
use crate::prelude::*;

/// Elements in one piece of threaded work.
pub(super) const PIECE: usize = 1 << 15;
pub(super) const LANES: usize = 16;
/// The vectors that are added in the elements' own precision, before their sum moves to `f64`.
const BLOCK: usize = 64;

/// `K` sums of what `terms` gives for matching elements of the three slices.
#[inline(always)]
pub(super) fn sums<T: Real, const K: usize>([a, b, c]: [&[T]; 3], terms: impl Fn(T, T, T) -> [T; K]) -> [f64; K] {
    let (vectors, tail) = a.as_chunks::<LANES>();
    let (b_vectors, c_vectors) = (b[..a.len()].as_chunks::<LANES>().0, c[..a.len()].as_chunks::<LANES>().0);
    let mut totals = [0.0; K];
    for first in (0..vectors.len()).step_by(BLOCK) {
        let mut lanes = [[T::ZERO; LANES]; K];
        for at in first..vectors.len().min(first + BLOCK) {
            keep_loop_scalar();
            let (a, b, c) = (&vectors[at], &b_vectors[at], &c_vectors[at]);
            for lane in 0..LANES {
                let terms = terms(a[lane], b[lane], c[lane]);
                for sum in 0..K {
                    lanes[sum][lane] += terms[sum];
                }
            }
        }
        for (total, lanes) in totals.iter_mut().zip(lanes) {
            *total += horizontal_sum(lanes);
        }
    }
    for at in a.len() - tail.len()..a.len() {
        add(&mut totals, terms(a[at], b[at], c[at]));
    }
    totals
}

#[inline(always)]
fn horizontal_sum<T: Real>(lanes: [T; LANES]) -> f64 {
    // Storing the whole vector stops the compiler from narrowing the accumulators to suit these last additions.
    let mut lanes = std::hint::black_box(lanes);
    for half in [LANES / 2, LANES / 4, LANES / 8, LANES / 16] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0].to_f64()
}

#[inline(always)]
pub(super) fn add<T: Real, const K: usize>(totals: &mut [f64; K], terms: [T; K]) {
    for (total, term) in totals.iter_mut().zip(terms) {
        *total += term.to_f64();
    }
}

/// What a forward pass sums, where `c` is an element less the centre.
#[inline(always)]
pub(super) fn forward_terms<T: Real>(c: T) -> [T; 2] {
    [c, c * c]
}

/// What a backward pass sums, where `g` is the gradient of the standardised element.
#[inline(always)]
pub(super) fn backward_terms<T: Real>(c: T, g: T) -> [T; 4] {
    [c, c * c, g, g * c]
}

/// The statistics of the elements that are normalised together.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    count: f64,
    /// The mean less the centre.
    pub(super) offset: f64,
    pub(super) variance: f64,
    pub(super) rstd: f64,
}

impl Moments {
    /// From the sums of [`forward_terms`].
    #[inline(always)]
    pub(super) fn new([sum, squares]: [f64; 2], count: usize, epsilon: f64) -> Self {
        let (count, share) = (count as f64, 1.0 / count as f64);
        let offset = sum * share;
        let variance = squares * share - offset * offset;
        let variance = if variance < 0.0 { 0.0 } else { variance };
        Self { count, offset, variance, rstd: 1.0 / (variance + epsilon).sqrt() }
    }

    /// Whether the squares were well within the range of `T`, and the centre near enough for them to keep their digits.
    #[inline(always)]
    pub(super) fn are_sound<T: Real>(&self) -> bool {
        let widest = if matches!(T::DTYPE, DType::F32) { 1e9 } else { 1e75 };
        (self.rstd < widest) & (self.rstd > 1.0 / widest) & ((self.offset * self.rstd).abs() < 4.0)
    }

    /// `[p, q]` such that the gradient of an element is `rstd * g + p * c + q`, from the sums of `g` and `g * c`.
    #[inline(always)]
    pub(super) fn gradient_coefficients(&self, [sum, products]: [f64; 2]) -> [f64; 2] {
        let scale = -self.rstd / self.count;
        let slope = scale * self.rstd * self.rstd * (products - self.offset * sum);
        [slope, scale * sum - self.offset * slope]
    }
}
