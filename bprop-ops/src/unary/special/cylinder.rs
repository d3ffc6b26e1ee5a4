//! Bessel functions of the first and second kinds, and modified ones of the second.

use std::f64::consts::FRAC_PI_2;

use bprop::kernel::parallel;

use super::cylinder_values::{Kind, evaluate};
use super::jet::binomial;
use super::series::infer_with_order;
use crate::prelude::*;

/// Elements that go through the vector code together, and those that repay a thread.
const BLOCK: usize = 1 << 8;
const PIECE: usize = 1 << 11;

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
#[primitive(inputs(x), batch(stack(x)), methods())]
struct BesselDerivative {
    /// The family: `ke` is `k` times `exp(x)`.
    kind: Kind,
    /// 0 or 1.
    order: usize,
    /// The order of the derivative, at most 170.
    derivative: usize,
}

#[forward]
impl BesselDerivative {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        ensure!(self.order <= 1, Value, "`order` must be 0 or 1, not {}", self.order);
        infer_with_order(x, self.derivative)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        parallel(y.chunks_mut(PIECE).zip(x.chunks(PIECE)), |(y, x)| {
            for (y, x) in y.chunks_mut(BLOCK).zip(x.chunks(BLOCK)) {
                let block = &mut [0.0; BLOCK][..x.len()];
                block.iter_mut().zip(x).for_each(|(wide, x)| *wide = x.to_f64());
                self.replace(block);
                y.iter_mut().zip(block).for_each(|(y, wide)| *y = T::of(*wide));
            }
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { kind: Kind::Ke, order: 1, derivative: 1 }, Tensor::from([0.7, 30.0]))]
    }
}

impl BesselDerivative {
    #[inline(never)]
    fn replace(&self, all: &mut [f64]) {
        match *self {
            Self { kind, order, derivative: 0 } => evaluate(kind, order, all),
            Self { kind: kind @ (Kind::J | Kind::Y | Kind::K), order: 0, derivative: 1 } => {
                evaluate(kind, 1, all);
                all.iter_mut().for_each(|value| *value = -*value);
            }
            Self { kind, order, derivative } => {
                all.iter_mut().for_each(|x| *x = derivative_at(kind, order as i32, derivative, *x))
            }
        }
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
    let of_k = |count: usize| alternating(count) * over_orders(count, 1.0, &|order| modified(kind, order.abs(), x));
    match kind {
        Kind::J => over_orders(count, -1.0, &|order| libm::jn(order, x)),
        _ if x == 0.0 => alternating(count) * if kind == Kind::Y { f64::NEG_INFINITY } else { f64::INFINITY },
        Kind::Y => over_orders(count, -1.0, &|order| libm::yn(order, x)),
        Kind::K => of_k(count),
        Kind::Ke if x >= ASYMPTOTIC => far_derivative(order, count, x),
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

/// `K` of any order, by the recurrence upward.
fn modified(kind: Kind, order: i32, x: f64) -> f64 {
    let first = [0, 1].map(|order| {
        let mut value = [x];
        evaluate(kind, order, &mut value);
        value[0]
    });
    (1..=order).fold(first, |[own, next], k| [next, own + 2.0 * f64::from(k) / x * next])[0]
}
