//! Bessel functions of the first and second kinds, and modified ones of the second.

use std::f64::consts::FRAC_PI_2;

use super::jet::binomial;
use super::series::{Chebyshev, infer_with_order};
use crate::prelude::*;

/// The families of Bessel functions.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    J,
    Y,
    K,
    /// `exp(x) K(x)`
    Ke,
}

/// Declares the function of one kind and order.
macro_rules! bessel {
    ($($(#[$doc:meta])* $name:ident $text:literal $method:ident = $kind:ident $order:literal;)*) => {$(
        $(#[$doc])*
        #[primitive(inputs(x), methods($method()))]
        pub struct $name;

        #[forward]
        impl $name {
            fn compose(x: Node) -> Node {
                BesselDerivative { kind: Kind::$kind, order: $order, derivative: 0 }.call(x)
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self, Tensor::from([0.7, 3.0, 30.0]))]
            }
        }

        #[bprop($text)]
        fn $method(ib: &Builder) -> Result<Grads> {
            ib.through_composition()
        }
    )*};
}

bessel! {
    /// The Bessel function of the first kind and order 0. It is 0 at both infinities.
    BesselJ0 "BesselJ0" bessel_j0 = J 0;
    /// The Bessel function of the first kind and order 1. It is 0 at both infinities.
    BesselJ1 "BesselJ1" bessel_j1 = J 1;
    /// The Bessel function of the second kind and order 0, for `x >= 0`. It is -inf at 0.
    BesselY0 "BesselY0" bessel_y0 = Y 0;
    /// The Bessel function of the second kind and order 1, for `x >= 0`. It is -inf at 0.
    BesselY1 "BesselY1" bessel_y1 = Y 1;
    /// The modified Bessel function of the second kind and order 0, for `x >= 0`. It is +inf at 0.
    BesselK0 "BesselK0" bessel_k0 = K 0;
    /// The modified Bessel function of the second kind and order 1, for `x >= 0`. It is +inf at 0.
    BesselK1 "BesselK1" bessel_k1 = K 1;
    /// `exp(x) * K0(x)`, which neither overflows nor underflows for large `x`.
    BesselK0e "BesselK0e" bessel_k0e = Ke 0;
    /// `exp(x) * K1(x)`, which neither overflows nor underflows for large `x`.
    BesselK1e "BesselK1e" bessel_k1e = Ke 1;
}

/// A Bessel function of order 0 or 1, or one of its derivatives.
#[primitive(inputs(x), domain(x = 0.5..4.0), methods())]
struct BesselDerivative {
    /// The family: `ke` is `k` times `exp(x)`.
    #[default(Kind::J)]
    kind: Kind,
    /// 0 or 1.
    #[default(0)]
    order: usize,
    /// The order of the derivative, at most 170.
    #[default(0)]
    derivative: usize,
}

#[forward]
impl BesselDerivative {
    fn validate(&self, x: &Abstract) -> Result<()> {
        ensure!(self.order <= 1, Value, "`order` must be 0 or 1, not {}", self.order);
        infer_with_order(x, self.derivative).map(drop)
    }

    fn element<T: Real>(&self, x: T) -> T {
        T::of(derivative_at(self.kind, self.order as i32, self.derivative, x.to_f64()))
    }
}

#[bprop("BesselDerivative")]
fn bessel_derivative(primitive: BesselDerivative, x: Node, derivative: usize, dout: Node) -> Grads {
    Grads { x: dout * BesselDerivative { derivative: derivative + 1, ..primitive }.call::<Node>(x) }
}

/// From here on, Hankel's series for the scaled `K` reaches full precision.
const ASYMPTOTIC: f64 = 25.0;

/// Each differentiation takes half of the difference, or for `K` of the sum, of the orders on either side.
#[inline(never)]
fn derivative_at(kind: Kind, order: i32, count: usize, x: f64) -> f64 {
    let over_orders = |count: usize, sign: f64, of: &dyn Fn(i32) -> f64| {
        let term = |k: usize| sign.powi(k as i32) * binomial(count, k) * of(order - count as i32 + 2 * k as i32);
        if count == 0 { of(order) } else { (0..=count).map(term).sum::<f64>() * 0.5f64.powi(count as i32) }
    };
    let alternating = |count: usize| if count.is_multiple_of(2) { 1.0 } else { -1.0 };
    let of_k = |count: usize| {
        alternating(count) * over_orders(count, 1.0, &|order| modified(order.abs(), x, kind == Kind::Ke))
    };
    match kind {
        Kind::J if (order, count) == (0, 1) => -libm::j1(x),
        Kind::J => over_orders(count, -1.0, &|order| libm::jn(order, x)),
        _ if x == 0.0 => alternating(count) * if kind == Kind::Y { f64::NEG_INFINITY } else { f64::INFINITY },
        Kind::Y if (order, count) == (0, 1) => -libm::y1(x),
        Kind::Y => over_orders(count, -1.0, &|order| libm::yn(order, x)),
        Kind::K => of_k(count),
        Kind::Ke if count > 0 && x >= ASYMPTOTIC => far_derivative(order, count, x),
        Kind::Ke => (0..=count).map(|k| binomial(count, k) * of_k(k)).sum(),
    }
}

/// A derivative of the scaled `K`, term by term of Hankel's series, where those of the product rule would cancel.
fn far_derivative(order: i32, count: usize, x: f64) -> f64 {
    let (mut term, mut sum) = ((FRAC_PI_2 / x).sqrt(), 0.0);
    for k in (0..24).map(f64::from) {
        sum += (0..count).fold(term, |term, taken| term * -(k + 0.5 + taken as f64) / x);
        term *= (f64::from(4 * order * order) - (2.0 * k + 1.0).powi(2)) / (8.0 * (k + 1.0) * x);
    }
    sum
}

/// `K` of any order, perhaps times `exp(x)`.
fn modified(order: i32, x: f64, scaled: bool) -> f64 {
    let (first, scale) = match x < 2.0 {
        true => (near(x), if scaled { x.exp() } else { 1.0 }),
        false => ([FAR_0.at(4.0 / x - 1.0), FAR_1.at(4.0 / x - 1.0)], if scaled { 1.0 } else { (-x).exp() } / x.sqrt()),
    };
    scale * (1..=order).fold(first, |[own, next], k| [next, own + 2.0 * f64::from(k) / x * next])[0]
}

/// `K0` and `K1` by their power series.
fn near(x: f64) -> [f64; 2] {
    const EULER: f64 = 0.5772156649015329;
    let (mut weight, mut term, mut sums) = (-(x.ln() + (EULER - std::f64::consts::LN_2)), 1.0, [0.0; 2]);
    for k in 1..14 {
        let inverse = f64::from(k).recip();
        sums = [sums[0] + term * weight, sums[1] + term * inverse * (weight + 0.5 * inverse)];
        (weight, term) = (weight + inverse, term * (0.25 * x * x) * (inverse * inverse));
    }
    [sums[0], x.recip() - 0.5 * x * sums[1]]
}

/// `exp(x) K0(x) sqrt(x)` in `1 / x`, for `x` from +inf to 2.
#[rustfmt::skip]
const FAR_0: Chebyshev<22, 8> = Chebyshev([
    1.2201515410329777, -0.0314481013119645, 0.001569883885730053, -0.000128495495816278, 1.3949813718876e-5,
    -1.831755522719e-6, 2.76681363945e-7, -4.6604898977e-8, 8.574034017e-9, -1.697534509e-9, 3.57739728e-10,
    -7.9574892e-11, 1.8559491e-11, -4.514598e-12, 1.140341e-12, -2.9801e-13, 8.0329e-14, -2.2275e-14, 6.34e-15,
    -1.849e-15, 5.51e-16, -1.68e-16,
]);

/// `exp(x) K1(x) sqrt(x)` in `1 / x`, for `x` from +inf to 2.
#[rustfmt::skip]
const FAR_1: Chebyshev<22, 8> = Chebyshev([
    1.3603130952422213, 0.10392373657681724, -0.002857816859622779, 0.000195215518471352, -1.9361979741661e-5,
    2.406484947837e-6, -3.50196060309e-7, 5.7410841255e-8, -1.0345762466e-8, 2.015049755e-9, -4.19035476e-10,
    9.2183152e-11, -2.1299678e-11, 5.13964e-12, -1.289174e-12, 3.34842e-13, -8.9767e-14, 2.4772e-14, -7.02e-15,
    2.039e-15, -6.06e-16, 1.84e-16,
]);
