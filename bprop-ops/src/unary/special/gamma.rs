//! The logarithm of the gamma function, and its derivatives.

use std::f64::consts::PI;

use super::series::{Chebyshev, infer_with_order, map};
use crate::checks::require_same_floats;
use crate::prelude::*;
use crate::ranges::counting;

/// `log(abs(gamma(x)))`. It is +inf at 0 and at the negative integers.
#[primitive(inputs(x), domain(x = 0.4..4.0))]
pub struct Lgamma;

#[forward]
impl Lgamma {
    fn element<T: Real>(x: T) -> T {
        x.lgamma()
    }
}

#[bprop("Lgamma")]
fn lgamma(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.digamma() }
}

/// The logarithm of the multivariate gamma function: `p (p - 1) / 4 log(pi)` plus `Lgamma(x - j / 2)` for each `j < p`.
#[primitive(inputs(x))]
pub struct Mvlgamma {
    /// The dimension, 1 or more.
    pub p: usize,
}

#[forward]
impl Mvlgamma {
    fn compose(&self, x: Node) -> Result<Node> {
        require_same_floats(&[x])?;
        ensure!(self.p > 0, Value, "`p` must be 1 or more, not 0");
        let steps = counting(self.p).cast(x.dtype()).reshape(Shape::from(vec![1; x.rank()]).inserting(0, self.p));
        Ok((x - 0.5 * steps).lgamma().sum_over(0) + self.p as f64 * (self.p - 1) as f64 / 4.0 * PI.ln())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { p: 3 }, Sample::within([3], 1.5..4.0))]
    }
}

#[bprop("Mvlgamma")]
fn mvlgamma(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The derivative of [`Lgamma`]. It is -inf at +0, and NaN at the negative integers.
#[primitive(inputs(x), domain(x = 0.4..4.0))]
pub struct Digamma;

#[forward]
impl Digamma {
    fn element<T: Real>(x: T) -> T {
        psi(x)
    }
}

#[bprop("Digamma")]
fn digamma(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.polygamma(1) }
}

/// A derivative of [`Digamma`]. At a negative integer it is +inf for an odd order, and NaN for an even one.
#[primitive(inputs(x), batch(stack(x)))]
pub struct Polygamma {
    /// The order of the derivative, at most 170.
    pub order: usize,
}

#[forward]
impl Polygamma {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_with_order(x, self.order)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        match self.order {
            1 => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| trigamma(x),
            ),
            order => map(&x, &mut y, |x| T::of(psi_derivative(order, x.to_f64()))),
        }
    }

    fn samples() -> Vec<Sample> {
        [0, 1, 2].sampled(|order| Sample::new(Self { order }, Tensor::from_vec([4], vec![-2.4, 0.8, 1.5, 40.0])))
    }
}

#[bprop("Polygamma")]
fn polygamma(x: Node, order: usize, dout: Node) -> Grads {
    Grads { x: dout * x.polygamma(order + 1) }
}

/// The positive root of the digamma function, as the sum of two floats.
const ROOT: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];

/// `x (digamma(x) - log((x + 1) / (ROOT + 1))) / (x - ROOT)` on the half line around 2.
#[rustfmt::skip]
const DIGAMMA: Chebyshev<22, 10> = Chebyshev([
    0.8149752677265778, 0.1039019355014347, -0.021650140186484302, 0.004277313948052601, -0.000803032025253347,
    0.0001450835506493509, -2.56505723698272e-5, 4.4927471170075e-6, -7.830402614502e-7, 1.359201920176e-7,
    -2.35312875769e-8, 4.0679170805e-9, -7.021989488e-10, 1.210821408e-10, -2.08673808e-11, 3.5935053e-12,
    -6.184994e-13, 1.064379e-13, -1.83055e-14, 3.1477e-15, -5.413e-16, 9.3e-17,
]);

/// `trigamma(x) x^2 / (x + 1)` on the half line around 2.
#[rustfmt::skip]
const TRIGAMMA: Chebyshev<26, 14> = Chebyshev([
    0.9152053602534516, 0.0434943464059202, 0.0687281643918189, -0.03847609741173813, 0.014668917143089703,
    -0.004660630584170646, 0.0013116172996078322, -0.0003379064591494508, 8.15775584683379e-5, -1.87728479579254e-5,
    4.165762685465e-6, -8.982934289076e-7, 1.892921733017e-7, -3.91439991893e-8, 7.9682032656e-9, -1.6005291375e-9,
    3.178478973e-10, -6.24999443e-11, 1.21837858e-11, -2.3571431e-12, 4.529444e-13, -8.6512e-14, 1.64346e-14,
    -3.1066e-15, 5.846e-16, -1.096e-16,
]);

/// `B(2k) / (2k)!` from `k = 1`, where `B` are the Bernoulli numbers.
pub(super) const EULER_MACLAURIN: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30240.0,
    -1.0 / 1209600.0,
    1.0 / 47900160.0,
    -691.0 / 1307674368000.0,
    1.0 / 74724249600.0,
];

#[inline(always)]
fn psi<T: Real>(x: T) -> T {
    let z = if x < T::ZERO { T::ONE - x } else { x };
    // Both terms vanish at the root and have one sign, so nothing cancels.
    let root = T::of(ROOT[0]);
    let offset = (z - root) - T::of((ROOT[0] - root.to_f64()) + ROOT[1]);
    let direct = (offset / T::of(ROOT[0] + 1.0)).ln_1p() + offset * DIGAMMA.on_half_line(z, 2.0) / z;
    let fraction = x - x.round_ties_even();
    let reflected = if fraction == T::ZERO { T::NAN } else { direct - T::of(PI) / (T::of(PI) * fraction).tan() };
    if x < T::ZERO {
        reflected
    } else if x == T::INFINITY {
        x
    } else {
        direct
    }
}

#[inline(always)]
fn trigamma<T: Real>(x: T) -> T {
    let z = if x < T::ZERO { T::ONE - x } else { x };
    let direct = z.recip().mul_add(z.recip(), z.recip()) * TRIGAMMA.on_half_line(z, 2.0);
    let poles = (T::of(PI) / (T::of(PI) * (x - x.round_ties_even())).sin()).square();
    if x < T::ZERO {
        poles - direct
    } else if x == T::ZERO {
        T::INFINITY
    } else {
        direct
    }
}

pub(super) fn psi_derivative(order: usize, x: f64) -> f64 {
    if order == 0 {
        return psi(x);
    }
    let s = order as i32 + 1;
    let sign = (-1f64).powi(s);
    // Left of 0, the terms with a negative base are a finite run: the difference of two infinite ones.
    let sum = |unit: f64| {
        let zeta = |x| zeta(s, x, unit);
        if x < 0.0 { zeta(x - x.floor()) + sign * zeta(x.ceil() - x) - sign * zeta(1.0 - x) } else { zeta(x) }
    };
    let (factorial, plain) = ((1..s).map(f64::from).product::<f64>(), sum(1.0));
    // Terms that underflow by themselves take the factorial in with them.
    sign * if plain.abs() < f64::MIN_POSITIVE { sum(factorial.powf(f64::from(s).recip())) } else { factorial * plain }
}

/// Hurwitz's sum of `((x + k) / unit)^-s` over `k` from 0, for `x >= 0`.
fn zeta(s: i32, x: f64, unit: f64) -> f64 {
    let exponent = f64::from(s);
    // From here on each term of the Euler-Maclaurin series is a hundredth of the one before, or less.
    let skipped = (2.0 * exponent + 20.0 - x).max(0.0).ceil();
    let inverse = (x + skipped).recip();
    let (mut tail, mut factor) = (1.0 / (exponent - 1.0) + 0.5 * inverse, exponent * inverse * inverse);
    for (k, coefficient) in (s + 1..).step_by(2).zip(EULER_MACLAURIN) {
        tail += coefficient * factor;
        factor *= f64::from(k * (k + 1)) * inverse * inverse;
    }
    let rest = tail * unit * (unit * inverse).powi(s - 1);
    (0..skipped as i32).rev().fold(rest, |sum, k| sum + ((x + f64::from(k)) / unit).powi(-s))
}
