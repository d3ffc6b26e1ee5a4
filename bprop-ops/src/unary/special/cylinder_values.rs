//! The Bessel functions `J`, `Y` and `K` of the orders 0 and 1, as vector code.
//!
//! A table has a series for each order `n`. They work in `f64` whatever the dtype, so that they are compiled once.

use std::f64::consts::{FRAC_2_PI, PI};

use bprop::kernel::vectorize;

use super::series::Chebyshev;
use crate::prelude::*;

const BLOCK: usize = 256;

type Table<const TERMS: usize> = Chebyshev<TERMS, TERMS>;

/// The families of Bessel functions.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    J,
    Y,
    K,
    /// `exp(x) K(x)`
    Ke,
}

/// Replaces each element by the function of this kind, and of order 0 or 1.
#[inline(never)]
pub(super) fn evaluate(kind: Kind, order: usize, all: &mut [f64]) {
    let (order, is_second, is_scaled) = (order.min(1), kind == Kind::Y, kind == Kind::Ke);
    if matches!(kind, Kind::J | Kind::Y) {
        return all.chunks_mut(BLOCK).for_each(|block| oscillate(order, is_second, block));
    }
    vectorize(
        #[inline(always)]
        || {
            for x in all {
                *x = decaying(order, is_scaled, *x);
            }
        },
    );
}

/// `J` or `Y`, in short loops into local arrays, since a sine's table keeps any other loop from becoming vector code.
fn oscillate(order: usize, is_second: bool, block: &mut [f64]) {
    let is_near = |x: f64| (x.abs() < 8.0) | (is_second & (x < 0.0));
    // Those that are far away are gathered, and are often few.
    let ([mut fars, mut sines, mut cosines], mut places, mut count) = ([[0.0; BLOCK]; 3], [0; BLOCK], 0);
    for (at, &x) in block.iter().enumerate() {
        (fars[count], places[count]) = (x, at);
        count += usize::from(!is_near(x));
    }
    let (tables, phase) = ((&FAR_P[order], &FAR_Q[order]), PHASES[order + usize::from(is_second)]);
    let (fars, (of_first, of_second)) = (&mut fars[..count.next_multiple_of(8)], (&NEAR_J[order], &NEAR_Y[order]));
    vectorize(
        #[inline(always)]
        || {
            for ((sin, cos), x) in sines.iter_mut().zip(&mut cosines).zip(&*fars) {
                (*sin, *cos) = (Real::sin(x.abs()), Real::cos(x.abs()));
            }
            for ((x, &sin), &cos) in fars.iter_mut().zip(&sines).zip(&cosines) {
                *x = far(order, tables, phase, *x, [sin, cos]);
            }
            match is_second {
                _ if count == block.len() => {}
                true => {
                    for x in &mut *block {
                        *x = near_second(order, of_second, *x, near_first(order, of_first, *x));
                    }
                }
                false => {
                    for x in &mut *block {
                        *x = near_first(order, of_first, *x);
                    }
                }
            }
        },
    );
    places.iter().zip(&fars[..count]).for_each(|(&at, &value)| block[at] = value);
}

/// `x^n`, and `n / x`.
#[inline(always)]
fn powers(order: usize, x: f64) -> (f64, f64) {
    if order == 0 { (1.0, 0.0) } else { (x, x.recip()) }
}

/// The cosine and the sine of no, one and two quarter turns.
const PHASES: [[f64; 2]; 3] = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]];

#[inline(always)]
fn near_first(order: usize, table: &Table<16>, x: f64) -> f64 {
    powers(order, x).0 * table.at(x * x / 32.0 - 1.0)
}

#[inline(always)]
fn near_second(order: usize, table: &Table<17>, x: f64, first: f64) -> f64 {
    let (power, pole) = powers(order, x);
    let regular = FRAC_2_PI * (Real::ln(x) * first - pole) + power * table.at(x * x / 32.0 - 1.0);
    if x == 0.0 { f64::NEG_INFINITY } else { regular }
}

/// The phase is `x - pi / 4`, less a quarter turn for the order and one for the second kind.
#[inline(always)]
fn far(order: usize, (p, q): (&Table<13>, &Table<14>), phase: [f64; 2], x: f64, [sin, cos]: [f64; 2]) -> f64 {
    let (size, inverse) = (x.abs(), x.abs().recip());
    let ([of_sum, of_difference], sum, difference) = (phase, cos + sin, sin - cos);
    let (along, across) = (of_sum * sum + of_difference * difference, of_sum * difference - of_difference * sum);
    let t = 128.0 * inverse * inverse - 1.0;
    let wave = (p.at(t) * along - inverse * q.at(t) * across) * (inverse / PI).sqrt();
    if size == f64::INFINITY {
        0.0
    } else if (order == 1) & (x < 0.0) {
        -wave
    } else {
        wave
    }
}

#[inline(always)]
fn decaying(order: usize, is_scaled: bool, x: f64) -> f64 {
    let ((power, pole), t, is_near) = (powers(order, x), 0.5 * x * x - 1.0, x < 2.0);
    let logarithmic = Real::ln(x) * NEAR_I[order].at(t);
    let near = power * (NEAR_K[order].at(t) + if order == 0 { -logarithmic } else { logarithmic }) + pole;
    let value = if is_near { near } else { FAR_K[order].at(4.0 / x - 1.0) / x.sqrt() };
    let scale = Real::exp(if is_near != is_scaled {
        0.0
    } else if is_near {
        x
    } else {
        -x
    });
    if x == 0.0 { f64::INFINITY } else { value * scale }
}

/// `J(x) / x^n` in `x²`, for `x` from 0 to 8.
#[rustfmt::skip]
const NEAR_J: [Table<16>; 2] = [Chebyshev([
    0.15772797147489012, -0.008723442352852221, 0.2651786132033368, -0.37009499387264977, 0.15806710233209725,
    -0.034893769411408884, 0.004819180069467604, -0.000460626166206275, 3.2460328821005e-5, -1.761946907762e-6,
    7.6081635924e-8, -2.679253531e-9, 7.8486963e-11, -1.943835e-12, 4.1253e-14, -7.59e-16,
]), Chebyshev([
    0.08104484632565812, -0.1489751450676521, 0.1609992623572097, -0.08268049176681791, 0.022213639654966037,
    -0.003646940600769276, 0.000405033772835482, -3.2555548668573e-5, 1.985877404992e-6, -9.5219847568e-8,
    3.687133759e-9, -1.17802662e-10, 3.160155e-12, -7.2218e-14, 1.423e-15, -2.4e-17,
])];

/// `(Y(x) - 2 / pi (log(x) J(x) - n / x)) / x^n`, likewise.
#[rustfmt::skip]
const NEAR_Y: [Table<17>; 2] = [Chebyshev([
    -0.03314611320328494, -0.2744743055297453, 0.17903431407718265, 0.26156734625504663, -0.17730201278114358,
    0.04719668959576339, -0.007287962479552079, 0.000753113593257774, -5.632079141057e-5, 3.206532537655e-6,
    -1.4407233274e-7, 5.248794787e-9, -1.58375525e-10, 4.026331e-12, -8.7473e-14, 1.643e-15, -2.7e-17,
]), Chebyshev([
    0.002538013235741782, -0.01608717304766875, -0.09591204536083074, 0.08445197259652346, -0.028328123944594365,
    0.005289897544167113, -0.000641455145132636, 5.5059828733387e-5, -3.538080018689e-6, 1.77078045562e-7,
    -7.11055005e-9, 2.34433791e-10, -6.465152e-12, 1.51429e-13, -3.051e-15, 5.3e-17, -8.2e-19,
])];

/// Hankel's `P(x)` in `1 / x²`, for `x` from +inf to 8.
#[rustfmt::skip]
const FAR_P: [Table<13>; 2] = [Chebyshev([
    0.9994603493475187, -0.000536522046813212, 3.075184787519e-6, -5.1705945376e-8, 1.630646464e-9, -7.8640914e-11,
    5.168262e-12, -4.30458e-13, 4.3266e-14, -5.069e-15, 6.75e-16, -1e-16, 1.6e-17,
]), Chebyshev([
    1.0009030408600137, 0.000898989833085941, -3.987284300489e-6, 6.1776339606e-8, -1.871890749e-9, 8.8168987e-11,
    -5.704864e-12, 4.6992e-13, -4.6842e-14, 5.453e-15, -7.22e-16, 1.07e-16, -1.7e-17,
])];

/// Hankel's `x Q(x)`, likewise.
#[rustfmt::skip]
const FAR_Q: [Table<14>; 2] = [Chebyshev([
    -0.12444683684269607, 0.000547081595408932, -5.931598728849e-6, 1.43779657984e-7, -5.817532749e-9, 3.37609752e-10,
    -2.5653979e-11, 2.404916e-12, -2.66906e-13, 3.4042e-14, -4.88e-15, 7.73e-16, -1.33e-16, 2.5e-17,
]), Chebyshev([
    0.3742222965562826, -0.000770217883932566, 7.310892206364e-6, -1.67678251073e-7, 6.583354662e-9, -3.74909095e-10,
    2.812175e-11, -2.611453e-12, 2.87742e-13, -3.649e-14, 5.207e-15, -8.22e-16, 1.41e-16, -2.6e-17,
])];

/// `I(x) / x^n` in `x²`, for `x` from 0 to 2.
#[rustfmt::skip]
const NEAR_I: [Table<10>; 2] = [Chebyshev([
    1.6029228068079633, 0.638809625651177, 0.03685485969436176, 0.00098287812725148, 1.4983654208927e-5,
    1.47384490084e-7, 1.01147979e-9, 5.114998e-12, 1.9843e-14, 6.1e-17,
]), Chebyshev([
    0.6417589969911874, 0.1475393201491934, 0.005898742680020788, 0.000119881371746387, 1.473916511909e-6,
    1.2138074969e-8, 7.1611067e-11, 3.17488e-13, 1.096e-15, 3e-18,
])];

/// `(K(x) + (-1)^n log(x) I(x) - n / x) / x^n`, likewise.
#[rustfmt::skip]
const NEAR_K: [Table<10>; 2] = [Chebyshev([
    0.8433977275772223, 0.787078990859296, 0.06152577860244072, 0.001945894614185328, 3.3247998700598e-5,
    3.55638251663e-7, 2.605620742e-9, 1.3895142e-11, 5.6352e-14, 1.8e-16,
]), Chebyshev([
    -0.5089237845320825, -0.2114356597763456, -0.010725575310322739, -0.00025132335864834, -3.411200255414e-6,
    -3.0267041467e-8, -1.89459722e-10, -8.81922e-13, -3.173e-15, -9.1e-18,
])];

/// `exp(x) K(x) sqrt(x)` in `1 / x`, for `x` from +inf to 2.
#[rustfmt::skip]
const FAR_K: [Table<22>; 2] = [Chebyshev([
    1.2201515410329777, -0.0314481013119645, 0.001569883885730053, -0.000128495495816278, 1.3949813718876e-5,
    -1.831755522719e-6, 2.76681363945e-7, -4.6604898977e-8, 8.574034017e-9, -1.697534509e-9, 3.57739728e-10,
    -7.9574892e-11, 1.8559491e-11, -4.514598e-12, 1.140341e-12, -2.9801e-13, 8.0329e-14, -2.2275e-14, 6.34e-15,
    -1.849e-15, 5.51e-16, -1.68e-16,
]), Chebyshev([
    1.3603130952422213, 0.10392373657681724, -0.002857816859622779, 0.000195215518471352, -1.9361979741661e-5,
    2.406484947837e-6, -3.50196060309e-7, 5.7410841255e-8, -1.0345762466e-8, 2.015049755e-9, -4.19035476e-10,
    9.2183152e-11, -2.1299678e-11, 5.13964e-12, -1.289174e-12, 3.34842e-13, -8.9767e-14, 2.4772e-14, -7.02e-15,
    2.039e-15, -6.06e-16, 1.84e-16,
])];
