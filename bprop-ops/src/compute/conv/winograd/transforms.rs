//! The linear maps of Winograd's F(4, 3): `y = Aᵀ (G w ⊙ Bᵀ x)`, along each axis in turn.
//!
//! They evaluate and interpolate polynomials at 0, ±P, ±Q and infinity.

use std::mem::MaybeUninit;

use bprop_core::Real;

use crate::compute::conv::lanes::{LANES, array, keep_loop_scalar};

// These points lose several times less to rounding than the usual 1 and 2, and their powers are exact.
const P: f64 = 0.625;
const Q: f64 = 1.5;
const P2: f64 = P * P;
const Q2: f64 = Q * Q;
// The denominators of Lagrange's basis, inverted.
const AT_0: f64 = 1.0 / (P2 * Q2);
const AT_P: f64 = 1.0 / (2.0 * P2 * (P2 - Q2));
const AT_Q: f64 = 1.0 / (2.0 * Q2 * (Q2 - P2));

/// A linear map from `M` values to `N`.
pub(super) trait Transform<const M: usize, const N: usize> {
    fn line<T: Real>(values: [T; M]) -> [T; N];

    /// Applies the map in each lane. One loop around all the arithmetic compiles far faster than one for each step.
    #[inline(always)]
    fn lines<'a, T: Real>(read: impl Fn(usize) -> &'a [T; LANES]) -> [[T; LANES]; N] {
        let (mut sources, mut results) = ([read(0); M], [[T::ZERO; LANES]; N]);
        for (i, source) in sources.iter_mut().enumerate() {
            *source = read(i);
        }
        for lane in 0..LANES {
            for (result, &value) in results.iter_mut().zip(&Self::line(array(|i| sources[i][lane]))) {
                result[lane] = value;
            }
        }
        results
    }

    /// Applies the map along both axes of a square, whose elements are read and written by row and column.
    #[inline(always)]
    fn square<'a, T: Real>(
        read: impl Fn(usize, usize) -> &'a [T; LANES],
        mut write: impl FnMut(usize, usize, [T; LANES]),
    ) {
        // Clearing these first would take as long as the arithmetic.
        let mut rows = [MaybeUninit::<[[T; LANES]; N]>::uninit(); M];
        for (i, row) in rows.iter_mut().enumerate() {
            keep_loop_scalar();
            row.write(Self::lines(
                #[inline(always)]
                |j| read(i, j),
            ));
        }
        for j in 0..N {
            keep_loop_scalar();
            // SAFETY: the first loop wrote every row.
            let column = Self::lines(|i| &unsafe { rows[i].assume_init_ref() }[j]);
            for (i, &value) in column.iter().enumerate() {
                write(i, j, value);
            }
        }
    }
}

/// `Bᵀ`
pub(super) struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<T: Real>([x0, x1, x2, x3, x4, x5]: [T; 6]) -> [T; 6] {
        let (even_p, odd_p) = (x4 - x2 * T::of(Q2), (x3 - x1 * T::of(Q2)) * T::of(P));
        let (even_q, odd_q) = (x4 - x2 * T::of(P2), (x3 - x1 * T::of(P2)) * T::of(Q));
        let at_0 = x0 * T::of(P2 * Q2) - x2 * T::of(P2 + Q2) + x4;
        let at_infinity = x1 * T::of(P2 * Q2) - x3 * T::of(P2 + Q2) + x5;
        [at_0, even_p + odd_p, even_p - odd_p, even_q + odd_q, even_q - odd_q, at_infinity]
    }
}

/// `G`
pub(super) struct Filter;

impl Transform<3, 6> for Filter {
    #[inline(always)]
    fn line<T: Real>([w0, w1, w2]: [T; 3]) -> [T; 6] {
        let (even_p, odd_p) = (w0 * T::of(AT_P) + w2 * T::of(AT_P * P2), w1 * T::of(AT_P * P));
        let (even_q, odd_q) = (w0 * T::of(AT_Q) + w2 * T::of(AT_Q * Q2), w1 * T::of(AT_Q * Q));
        [w0 * T::of(AT_0), even_p + odd_p, even_p - odd_p, even_q + odd_q, even_q - odd_q, w2]
    }
}

/// `Gᵀ`
pub(super) struct FilterAdjoint;

impl Transform<6, 3> for FilterAdjoint {
    #[inline(always)]
    fn line<T: Real>([m0, m1, m2, m3, m4, m5]: [T; 6]) -> [T; 3] {
        let (even_p, even_q) = ((m1 + m2) * T::of(AT_P), (m3 + m4) * T::of(AT_Q));
        [
            m0 * T::of(AT_0) + even_p + even_q,
            (m1 - m2) * T::of(AT_P * P) + (m3 - m4) * T::of(AT_Q * Q),
            even_p * T::of(P2) + even_q * T::of(Q2) + m5,
        ]
    }
}

/// `Aᵀ`
pub(super) struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<T: Real>([m0, m1, m2, m3, m4, m5]: [T; 6]) -> [T; 4] {
        let (even_p, odd_p, even_q, odd_q) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_p + even_q,
            odd_p * T::of(P) + odd_q * T::of(Q),
            even_p * T::of(P2) + even_q * T::of(Q2),
            odd_p * T::of(P2 * P) + odd_q * T::of(Q2 * Q) + m5,
        ]
    }
}

/// `A`
pub(super) struct OutputAdjoint;

impl Transform<4, 6> for OutputAdjoint {
    #[inline(always)]
    fn line<T: Real>([y0, y1, y2, y3]: [T; 4]) -> [T; 6] {
        let (even_p, odd_p) = (y0 + y2 * T::of(P2), y1 * T::of(P) + y3 * T::of(P2 * P));
        let (even_q, odd_q) = (y0 + y2 * T::of(Q2), y1 * T::of(Q) + y3 * T::of(Q2 * Q));
        [y0, even_p + odd_p, even_p - odd_p, even_q + odd_q, even_q - odd_q, y3]
    }
}
