//! The exponential and the functions made of it. All write x = k ln 2 + r, so that e^x = 2^k e^r.

use std::f64::consts::{LN_2, LOG2_E};

use super::float::{Float, polynomial};

// (e^r - 1 - r) / r² for |r| ≤ ln 2 / 2.
const EXP_32: [f32; 5] = [0.49999997, 0.16666543, 0.04166751, 0.008366551, 0.0013863916];
const EXP_64: [f64; 11] = [
    0.5,
    0.16666666666666677,
    0.04166666666666661,
    0.008333333333321442,
    0.0013888888888923929,
    0.0001984126988657702,
    2.4801587237135067e-5,
    2.755724376847957e-6,
    2.7557353307544377e-7,
    2.5109188976838884e-8,
    2.0889357551109376e-9,
];

/// Beyond ±this, tanh x and e^(-2|x|) - 1 round to ±1.
const SATURATED: f64 = 20.0;

#[inline(always)]
pub(crate) fn exp<T: Float>(x: T) -> T {
    exp_in_range(x.at_least(-limit::<T>()).at_most(limit::<T>()))
}

#[inline(always)]
pub(crate) fn exp_m1<T: Float>(x: T) -> T {
    // Working with half of 2^k reaches the largest finite results.
    let (k, field, r) = reduce(x.at_least(-2.0 * SATURATED).at_most((T::BIAS + 1.25) * LN_2), T::BIAS - 1.0);
    let half_scale = T::with_bits(field << T::FRACTION);
    let half = near_zero(k.mul_add(-T::LN_2_LOW, r)).mul_add(half_scale, half_scale - T::of(0.5));
    if x.abs() < T::EPSILON.square() { x } else { half + half }
}

/// With m = e^(2|x|) - 1, tanh |x| = m / (m + 2).
#[inline(always)]
pub(crate) fn tanh<T: Float>(x: T) -> T {
    let size = x.abs().at_most(SATURATED);
    // The error of ln 2 grows with k, but the quotient flattens faster.
    let (_, field, r) = reduce(size + size, T::BIAS);
    let scale = T::with_bits(field << T::FRACTION);
    let m = near_zero(r).mul_add(scale, scale - T::ONE);
    (m / (m + T::of(2.0))).times_sign(x)
}

#[inline(always)]
pub(crate) fn sigmoid<T: Float>(x: T) -> T {
    // e^-|x| cannot overflow, so the left tail underflows gradually.
    let small = exp_in_range((-x.abs()).at_least(-limit::<T>()));
    (if x < T::ZERO { small } else { T::ONE }) / (T::ONE + small)
}

/// e^(high + low) with little more than the final rounding for error, where `low` is a correction to `high`.
#[inline(always)]
pub(super) fn exp_of_sum<T: Float>(high: T, low: T) -> T {
    let (k, fields, r) = reduce(high.at_least(-limit::<T>()).at_most(limit::<T>()), 2.0 * T::BIAS);
    let low = k.mul_add(-T::LN_2_LOW, if high.abs() < T::of(limit::<T>()) { low } else { T::ZERO });
    let linear = T::ONE + r;
    let rest = (r * r).mul_add(curvature(r), (T::ONE - linear) + r);
    let (first, second) = factors::<T>(fields);
    (linear + low.mul_add(linear + rest, rest)) * first * second
}

/// The widest range that `factors` covers. At its lower end they are zero, which spares the processor the slow
/// arithmetic of an underflow for the common argument -∞.
#[inline(always)]
fn limit<T: Float>() -> f64 {
    2.0 * T::BIAS * LN_2
}

#[inline(always)]
fn exp_in_range<T: Float>(x: T) -> T {
    let (k, fields, r) = reduce(x, 2.0 * T::BIAS);
    let (first, second) = factors::<T>(fields);
    near_zero(k.mul_add(-T::LN_2_LOW, r)).mul_add(first, first) * second
}

/// k, bits that end in k + `bias`, and r for the rounded ln 2, which is exact.
#[inline(always)]
fn reduce<T: Float>(x: T, bias: f64) -> (T, T::Bits, T) {
    let rounder = T::of(T::ROUNDER + bias);
    let shifted = x.mul_add(T::of(LOG2_E), rounder);
    let k = shifted - rounder;
    (k, shifted.bits(), k.mul_add(T::of(-LN_2), x))
}

/// Two powers of two whose exponent fields add up to `fields`. Their product may overflow or be subnormal.
#[inline(always)]
fn factors<T: Float>(fields: T::Bits) -> (T, T) {
    let first = fields >> 1 << T::FRACTION;
    (T::with_bits(first), T::with_bits((fields << T::FRACTION) - first))
}

/// e^r - 1
#[inline(always)]
fn near_zero<T: Float>(r: T) -> T {
    (r * r).mul_add(curvature(r), r)
}

#[inline(always)]
fn curvature<T: Float>(r: T) -> T {
    if T::SINGLE { polynomial(r, &EXP_32) } else { polynomial(r, &EXP_64) }
}
