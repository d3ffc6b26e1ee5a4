//! Modified Bessel functions of the first kind.

use super::series::{Chebyshev, infer_with_order, map};
use crate::prelude::*;

/// The modified Bessel function of the first kind and order 0.
#[primitive(inputs(x), methods(bessel_i0()))]
pub struct BesselI0;

#[forward]
impl BesselI0 {
    fn element<T: Real>(x: T) -> T {
        unscale(scaled_low_order(0, x), x)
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
        unscale(scaled_low_order(1, x), x)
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
        scaled_low_order(0, x)
    }
}

#[bprop("BesselI0e")]
fn bessel_i0e(x: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout * (x.bessel_i1e() - x.sign() * out) }
}

/// `exp(-abs(x)) * I1(x)`, which is finite for large `x`. Its derivative at 0 is 0.5.
#[primitive(inputs(x), methods(bessel_i1e()))]
pub struct BesselI1e;

#[forward]
impl BesselI1e {
    fn element<T: Real>(x: T) -> T {
        scaled_low_order(1, x)
    }
}

#[bprop("BesselI1e")]
fn bessel_i1e(x: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout * (neighbours(x, 1, true) - x.sign() * out) }
}

/// The modified Bessel function of the first kind and of a whole order. Those of orders 0 and 1 have their derivatives
/// of every order in this family.
#[primitive(inputs(x), methods())]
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
        match self.order {
            2 => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| self.rescale(scaled_low_order(2, x), x),
            ),
            order => map(&x, &mut y, |x| T::of(self.rescale(scaled_any_order(order, x.to_f64()), x.to_f64()))),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |(order, scaled)| Sample::new(Self { order, scaled }, Tensor::from_vec([3], vec![-2.4, 0.5, 10.0]));
        [(0, true), (2, false), (3, true)].map(sample).into()
    }
}

#[bprop("BesselIn")]
fn bessel_in(x: Node, order: usize, scaled: bool, out: Node, dout: Node) -> Grads {
    let slope = neighbours(x, order, scaled);
    Grads { x: dout * if scaled { slope - x.sign() * out } else { slope } }
}

impl BesselIn {
    #[inline(always)]
    fn rescale<T: Real>(&self, value: T, x: T) -> T {
        if self.scaled { value } else { unscale(value, x) }
    }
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

/// Where the half line of the series below has its middle.
const MIDDLE: f64 = 12.0;

/// `exp(-x) I0(x) sqrt(x + MIDDLE) (1 + 6 u)`, with `u = x / (x + MIDDLE)`. The last factor levels the function.
#[rustfmt::skip]
const ORDER_0: Chebyshev<41, 20> = Chebyshev([
    2.548210976283828, 0.02051751271676235, 0.39283125315016354, -0.27165994835506624, 0.15702545177916818,
    -0.07862810152318893, 0.03253544303615196, -0.00939850854018994, 0.000109876684414408, 0.002232301958923849,
    -0.001913362248635108, 0.001062451597361921, -0.0004360717432281509, 0.00012658619654638, -1.8163757057891e-5,
    -4.4426522294782e-6, 3.5212001180933e-6, -7.922546084345e-7, -1.19112787348e-7, 1.24030338477e-7, -2.0433993833e-8,
    -9.6376949008e-9, 4.7256758275e-9, 2.38102949e-10, -6.609476843e-10, 7.91337617e-11, 7.90752278e-11, -2.1502789e-11,
    -8.971141e-12, 4.0374927e-12, 1.029685e-12, -6.874036e-13, -1.28199e-13, 1.14315e-13, 1.8697e-14, -1.9056e-14,
    -3.3187e-15, 3.1951e-15, 6.9e-16, -5.324e-16, -1.56e-16,
]);

/// `exp(-x) I1(x) sqrt(x + MIDDLE) (1 + 24 u) / u`
#[rustfmt::skip]
const ORDER_1: Chebyshev<40, 19> = Chebyshev([
    16.554638825188807, -8.279227036133296, 1.5342505185270574, 0.9104683060718334, -1.5022490283832128,
    1.3155812985750415, -0.9039980322836049, 0.5249908697879091, -0.26226487546795224, 0.11198724405717118,
    -0.03971013078029873, 0.01086546256217599, -0.001786703330810646, -0.00013846773011761, 0.000203902830803627,
    -5.9596915216803e-5, 3.26332519887e-7, 5.793538446393e-6, -1.663511562492e-6, -1.92402112997e-7, 2.31990861488e-7,
    -2.8230196023e-8, -2.2245199248e-8, 7.486934637e-9, 1.63586682e-9, -1.21820895e-9, -6.7397819e-11, 1.76165875e-10,
    -6.833569e-12, -2.5080845e-11, 2.573356e-12, 3.68767e-12, -5.19727e-13, -5.73319e-13, 8.6569e-14, 9.4791e-14,
    -1.242e-14, -1.652e-14, 1.37e-15, 2.976e-15,
]);

/// `exp(-x) I2(x) sqrt(x + MIDDLE) (1 + 96 u) / u^2`
#[rustfmt::skip]
const ORDER_2: Chebyshev<41, 20> = Chebyshev([
    113.23085955365669, -85.06827694638709, -6.763872787797366, 39.04309098306957, -38.30603984289525,
    26.438000208840318, -14.760169074730356, 6.899976113721131, -2.692585278725182, 0.8455357222686046,
    -0.19109268679255573, 0.01749643104551892, 0.00791276337235313, -0.0042102696692819, 0.00070764834053327,
    0.00016316978478391, -0.00011327667518038, 1.359425254863e-5, 8.40869299542e-6, -3.33430638951e-6, -2.5882908779e-7,
    4.3340930491e-7, -4.175174728e-8, -4.716027115e-8, 1.160941842e-8, 4.7994091e-9, -2.04599842e-9, -4.8463643e-10,
    3.2323359e-10, 5.173083e-11, -4.993514e-11, -6.38952e-12, 7.78653e-12, 9.9163e-13, -1.23536e-12, -1.9135e-13,
    1.9802e-13, 4.188e-14, -3.144e-14, -9.56e-15, 4.77e-15,
]);

/// `exp(-|x|) I(x)` of order 0, 1 or 2.
#[inline(always)]
fn scaled_low_order<T: Real>(order: usize, x: T) -> T {
    let (size, shifted) = (x.abs(), x.abs() + T::of(MIDDLE));
    let u = x / shifted;
    let (series, level) = match order {
        0 => (ORDER_0.on_half_line(size, MIDDLE), 6.0),
        1 => (ORDER_1.on_half_line(size, MIDDLE) * u, 24.0),
        _ => (ORDER_2.on_half_line(size, MIDDLE) * u * u, 96.0),
    };
    let value = series / (shifted.sqrt() * u.abs().mul_add(T::of(level), T::ONE));
    if x.is_infinite() { if order == 1 { x.recip() } else { T::ZERO } } else { value }
}

/// Uses `I(k - 1) - I(k + 1) = 2 k I(k) / x`, which is stable upward only while `k^2 < |x|`.
fn scaled_any_order(order: usize, x: f64) -> f64 {
    let first = scaled_low_order(0, x);
    if x.abs() > (order * order) as f64 {
        let step = |(own, next): (f64, f64), k| (next, own - 2.0 * k as f64 / x * next);
        return (1..=order).fold((first, scaled_low_order(1, x)), step).0;
    }
    // A wrong start for the ratio `I(k) / I(k - 1)` has died out after this many steps.
    let start = order + 20 + (40.0 * x.abs()).sqrt() as usize;
    let step = |(ratio, value): (f64, f64), k| {
        let ratio = x / (2.0 * k as f64 + x * ratio);
        (ratio, if k <= order { value * ratio } else { value })
    };
    (1..=start).rev().fold((0.0, first), step).1
}

/// Multiplies by `exp(|x|)` in two halves, since the whole overflows before the product does.
#[inline(always)]
fn unscale<T: Real>(scaled: T, x: T) -> T {
    let half = (T::of(0.5) * x.abs()).exp();
    if half == T::INFINITY { half.copysign(scaled) } else { scaled * half * half }
}
