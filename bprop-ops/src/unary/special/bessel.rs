//! Modified Bessel functions of the first kind.

use std::f64::consts::TAU;

use super::series::{Chebyshev, infer_with_order, map};
use crate::prelude::*;

/// The modified Bessel function of the first kind and order 0.
#[primitive(inputs(x), methods(bessel_i0()))]
pub struct BesselI0;

#[forward]
impl BesselI0 {
    fn element<T: Real>(x: T) -> T {
        low_order(0, false, x)
    }
}

#[bprop("BesselI0")]
fn bessel_i0(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.bessel_i1() }
}

/// The modified Bessel function of the first kind and order 1. It is smooth at 0, with a derivative of 0.5.
#[primitive(inputs(x), methods(bessel_i1()))]
pub struct BesselI1;

#[forward]
impl BesselI1 {
    fn element<T: Real>(x: T) -> T {
        low_order(1, false, x)
    }
}

#[bprop("BesselI1")]
fn bessel_i1(x: Node, dout: Node) -> Grads {
    Grads { x: dout * neighbours(x, 1, false) }
}

/// `exp(-abs(x)) * I0(x)`, which is finite for large `x`. The gradient at 0 is 0.
#[primitive(inputs(x), methods(bessel_i0e()))]
pub struct BesselI0e;

#[forward]
impl BesselI0e {
    fn element<T: Real>(x: T) -> T {
        low_order(0, true, x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Tensor::from([-40.0, 15.0, 30.0]))]
    }
}

#[bprop("BesselI0e")]
fn bessel_i0e(x: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout * scaled_slope(x, 0, out) }
}

/// `exp(-abs(x)) * I1(x)`, which is finite for large `x`. Its derivative at 0 is 0.5.
#[primitive(inputs(x), methods(bessel_i1e()))]
pub struct BesselI1e;

#[forward]
impl BesselI1e {
    fn element<T: Real>(x: T) -> T {
        low_order(1, true, x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Tensor::from([-40.0, 15.0, 30.0]))]
    }
}

#[bprop("BesselI1e")]
fn bessel_i1e(x: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout * scaled_slope(x, 1, out) }
}

/// The modified Bessel function of the first kind and of a whole order. Those of orders 0 and 1 have their derivatives
/// of every order in this family.
#[primitive(inputs(x), batch(stack(x)), methods())]
pub struct BesselIn {
    /// The order, at most 170.
    pub order: usize,
    /// Whether the value is multiplied by `exp(-abs(x))`.
    pub scaled: bool,
}

#[forward]
impl BesselIn {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_with_order(x, self.order)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        match (self.order, self.scaled) {
            (2, true) => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| low_order(2, true, x),
            ),
            (2, false) => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| low_order(2, false, x),
            ),
            (order, scaled) => map(&x, &mut y, |x| T::of(any_order(order, scaled, x.to_f64()))),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |(order, scaled)| Sample::new(Self { order, scaled }, Tensor::from_vec([3], vec![-2.4, 0.5, 10.0]));
        [(0, true), (2, false), (3, true)].sampled(sample)
    }
}

#[bprop("BesselIn")]
fn bessel_in(x: Node, order: usize, scaled: bool, out: Node, dout: Node) -> Grads {
    Grads { x: dout * if scaled { scaled_slope(x, order, out) } else { neighbours(x, order, false) } }
}

/// The derivative of a scaled function that has this `value`.
///
/// Far out it is much smaller than the two terms of the product rule, and comes from Hankel's series for the function,
/// `sum(c[k] / x^k) / sqrt(2 pi x)`, in which `c[k] = c[k - 1] ((2k - 1)^2 - 4 order^2) / 8k`.
fn scaled_slope(x: Node, order: usize, value: Node) -> Node {
    let (start, terms) = if x.dtype() == DType::F32 { (12.0, 10) } else { (24.0, 24) };
    let square = (order as f64).powi(2);
    let is_near = x.abs().less(start + square);
    let size = is_near.select(start + square, x.abs());
    let inverse = size.reciprocal();
    let series = (1..terms).rev().map(f64::from).fold(x.scalar_like(f64::from(terms) - 0.5), |rest, k| {
        (k - 0.5) + ((2.0 * k - 1.0).powi(2) - 4.0 * square) / (8.0 * k) * inverse * rest
    });
    let far = -series / TAU.sqrt() * size.rsqrt() * inverse;
    let near = if order == 0 { x.bessel_i1e() } else { neighbours(x, order, true) } - x.sign() * value;
    is_near.select(near, if order.is_multiple_of(2) { x.sign() * far } else { far })
}

/// The mean of the orders on either side, which is the derivative of the unscaled function.
fn neighbours(x: Node, order: usize, scaled: bool) -> Node {
    let half = |order| {
        0.5 * match (order, scaled) {
            (0, false) => x.bessel_i0(),
            (0, true) => x.bessel_i0e(),
            _ => BesselIn { order, scaled }.call(x),
        }
    };
    half(order.abs_diff(1)) + half(order + 1)
}

/// The power series serves up to here, and the tables beyond.
const FAR: f64 = 8.0;

/// `exp(-x) I0(x) sqrt(x)` in `1 / x`, for `x` from +inf to `FAR`.
#[rustfmt::skip]
const ORDER_0: Chebyshev<23, 6> = Chebyshev([
    0.4022452055070544, 0.0033691164782556943, 6.889758346916825e-5, 2.8913705208348e-6, 2.048918589469e-7,
    2.2666689905e-8, 3.3962320257e-9, 4.9406023882e-10, 1.18891471e-11, -3.14991653e-11, -1.32158118e-11,
    -1.7941785e-12, 7.1801245e-13, 3.852778e-13, 1.54009e-14, -4.150569e-14, -9.55485e-15, 3.8117e-15, 1.7726e-15,
    -3.425e-16, -2.828e-16, 3.46e-17, 4.466e-17,
]);

/// `exp(-x) I1(x) sqrt(x)` in `1 / x`, for `x` from +inf to `FAR`.
#[rustfmt::skip]
const ORDER_1: Chebyshev<23, 6> = Chebyshev([
    0.38928811750914005, -0.009761097491361469, -0.0001105889387626237, -3.8825648088777e-6, -2.51223623787e-7,
    -2.63146884689e-8, -3.835380386e-9, -5.5897434622e-10, -1.89749581e-11, 3.25260358e-11, 1.41258074e-11,
    2.0356285e-12, -7.1985518e-13, -4.0835511e-13, -2.10154e-14, 4.27244e-14, 1.04203e-14, -3.8144e-15, -1.8804e-15,
    3.308e-16, 2.963e-16, -3.21e-17, -4.65e-17,
]);

/// `exp(-x) I2(x) sqrt(x)` in `1 / x`, for `x` from +inf to `FAR`.
#[rustfmt::skip]
const ORDER_2: Chebyshev<23, 6> = Chebyshev([
    0.354194259411622, -0.044064849215293966, 0.0006930324543251428, 1.03042012710951e-5, 4.8059978050445e-7,
    4.189721372441e-8, 5.5552584999e-9, 8.0482924111e-10, 4.716403627e-11, -3.52618478e-11, -1.71416418e-11,
    -2.8865041e-12, 7.0628975e-13, 4.8262664e-13, 4.087971e-14, -4.618405e-14, -1.32893e-14, 3.75474e-15, 2.2253e-15,
    -2.849e-16, -3.385e-16, 2.3e-17, 5.22e-17,
]);

/// The function of order 0, 1 or 2.
#[inline(always)]
fn low_order<T: Real>(order: usize, scaled: bool, x: T) -> T {
    let t = T::of(2.0 * FAR) / x.abs() - T::ONE;
    let (leading, table) = match order {
        0 => (T::ONE, ORDER_0.at(t)),
        1 => (T::of(0.5) * x, ORDER_1.at(t).copysign(x)),
        _ => (T::of(0.125) * x * x, ORDER_2.at(t)),
    };
    let mut series = T::ONE;
    for k in (1..if matches!(T::DTYPE, DType::F32) { 15 } else { 23 }).rev() {
        series = (x * x * T::of(0.25 / (k * (k + order)) as f64)).mul_add(series, T::ONE);
    }
    let (near, far) = (leading * series, table / x.abs().sqrt());
    let (near, far) = if scaled { (near * (-x.abs()).exp(), far) } else { (near, unscale(far, x)) };
    if x.abs() < T::of(FAR) { near } else { far }
}

/// Uses `I(k - 1) - I(k + 1) = 2 k I(k) / x`, which is stable upward only while `k^2 < |x|`.
fn any_order(order: usize, scaled: bool, x: f64) -> f64 {
    let first = low_order(0, true, x);
    let value = if x.abs() > (order * order) as f64 {
        let step = |(own, next): (f64, f64), k| (next, own - 2.0 * k as f64 / x * next);
        (1..=order).fold((first, low_order(1, true, x)), step).0
    } else {
        // A wrong start for the ratio `I(k) / I(k - 1)` has died out after this many steps.
        let start = order + 20 + (40.0 * x.abs()).sqrt() as usize;
        let step = |(ratio, value): (f64, f64), k| {
            let ratio = x / (2.0 * k as f64 + x * ratio);
            (ratio, if k <= order { value * ratio } else { value })
        };
        (1..=start).rev().fold((0.0, first), step).1
    };
    if scaled { value } else { unscale(value, x) }
}

/// Multiplies by `exp(|x|)` in two halves, since the whole overflows before the product does.
#[inline(always)]
fn unscale<T: Real>(scaled: T, x: T) -> T {
    let half = (T::of(0.5) * x.abs()).exp();
    if half == T::INFINITY { half.copysign(scaled) } else { scaled * half * half }
}
