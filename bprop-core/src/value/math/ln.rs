//! The logarithm. With x = 2^k (1 + f) and 1 + f between √½ and √2, ln x = k ln 2 + ln(1 + f).
//!
//! In `f64` a polynomial in f would be long, so it uses ln(1 + f) = 2 atanh s, where s = f / (2 + f).

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::float::{Float, exact_product, exact_sum, polynomial};

// (ln(1 + f) - f) / f² for √½ ≤ 1 + f ≤ √2.
const LN_32: [f32; 8] =
    [-0.4999999, 0.33333954, -0.25001746, 0.19961901, -0.16571173, 0.14920731, -0.1430192, 0.087185636];
// (2 atanh s - 2s) / s³ in s², for |s| ≤ 3 - 2√2.
const ATANH: [f64; 7] = [
    0.6666666666666735,
    0.39999999999410996,
    0.28571428743070454,
    0.22222198512227836,
    0.18183567158141342,
    0.15313984548436776,
    0.14796559627307404,
];
// (2 atanh s - 2s - 2s³/3) / s⁵ likewise.
const ATANH_TAIL: [f64; 8] = [
    0.3999999999999998,
    0.2857142857144379,
    0.22222222217807347,
    0.18181818841533962,
    0.15384558604228993,
    0.1333625768084479,
    0.11675917669677188,
    0.11980636447761242,
];

/// The error of 2/3 in `f64`.
const TWO_THIRDS_LOW: f64 = f64::EPSILON / 6.0;

#[inline(always)]
pub(crate) fn ln<T: Float>(x: T) -> T {
    let (k, f) = split(x);
    with_edges(x, k.mul_add(T::of(LN_2), near_one(f)))
}

#[inline(always)]
pub(crate) fn ln_1p<T: Float>(x: T) -> T {
    let sum = T::ONE + x;
    let (k, f) = split_normal(sum, T::ZERO);
    // What the sum lost, times the slope.
    let correction = (x - (sum - T::ONE)) / sum;
    let value = with_edges(sum, k.mul_add(T::of(LN_2), near_one(f) + correction));
    if x == T::ZERO { x } else { value }
}

/// ln x as a sum of two floats, good to about 64 bits. The second means nothing unless the first is finite.
#[inline(always)]
pub(super) fn ln_as_sum(x: f64) -> (f64, f64) {
    let (k, f) = split(x);
    let divisor = 2.0 + f;
    let inverse = 1.0 / divisor;
    let s = f * inverse;
    let s_low = s.mul_add((divisor - 2.0) - f, s.mul_add(-divisor, f)) * inverse;

    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let cube_low = square_low.mul_add(s, cube_low);
    let (cubic, cubic_low) = exact_product(cube, 2.0 / 3.0);
    let cubic_low = cube_low.mul_add(2.0 / 3.0, cube.mul_add(TWO_THIRDS_LOW, cubic_low));
    let slope = polynomial(square, &[2.0; 3]);
    let tail = (cube * square).mul_add(polynomial(square, &ATANH_TAIL), s_low.mul_add(slope, cubic_low));

    let (octaves, octaves_low) = exact_product(k, LN_2);
    let (sum, first_lost) = exact_sum(octaves, s + s);
    let (sum, second_lost) = exact_sum(sum, cubic);
    let (high, low) = exact_sum(sum, tail + (first_lost + second_lost + k.mul_add(f64::LN_2_LOW, octaves_low)));
    (with_edges(x, high), low)
}

/// k and f, for a positive finite x.
#[inline(always)]
fn split<T: Float>(x: T) -> (T, T) {
    let subnormal = x < T::MIN_POSITIVE;
    let scaled = x * T::of(T::INTEGERS);
    split_normal(if subnormal { scaled } else { x }, if subnormal { T::of(T::FRACTION as f64) } else { T::ZERO })
}

/// k - `excess` and f, for a positive normal x.
#[inline(always)]
fn split_normal<T: Float>(x: T, excess: T) -> (T, T) {
    let (lowest, integers) = (T::of(FRAC_1_SQRT_2).bits(), T::of(T::INTEGERS));
    // The offset makes the exponent field step at √2.
    let bits = x.bits() + (T::ONE.bits() - lowest);
    let k = T::with_bits((bits >> T::FRACTION) | integers.bits()) - (integers + T::of(T::BIAS) + excess);
    let fraction = bits - (bits >> T::FRACTION << T::FRACTION);
    (k, T::with_bits(fraction + lowest) - T::ONE)
}

/// ln(1 + f)
#[inline(always)]
fn near_one<T: Float>(f: T) -> T {
    if T::SINGLE {
        (f * f).mul_add(polynomial(f, &LN_32), f)
    } else {
        // 2s = f - sf, which keeps the rounding of s out of the leading term.
        let s = f / (T::of(2.0) + f);
        s.mul_add((s * s).mul_add(polynomial(s * s, &ATANH), -f), f)
    }
}

/// `value` if x is positive and finite, and otherwise the logarithm of x.
#[inline(always)]
fn with_edges<T: Float>(x: T, value: T) -> T {
    let value = if x < T::INFINITY { value } else { x };
    let edge = if x == T::ZERO { T::NEG_INFINITY } else { T::NAN };
    if x > T::ZERO { value } else { edge }
}
