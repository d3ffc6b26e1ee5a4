//! The regularised incomplete gamma and beta functions.
//!
//! A derivative by a parameter is that of the series, and one by `x` is that of the integrand.

use std::f64::consts::{PI, TAU};

use super::jet::{Jet, MOST_TERMS, Smooth, binomial, continued_fraction, infer_derivative, log_gamma_derivative};
use super::series::{broadcast, map_slowly};
use crate::prelude::*;

/// Below this `x` the continued fraction of the gamma function takes too long, and the series loses few digits.
const SLOW_FRACTION: f64 = 4.0;

/// The integral of `t^(a - 1) exp(-t) / gamma(a)` from 0 to `x`, for floats `a >= 0` and `x >= 0`, not both 0.
///
/// It has derivatives by `x` of every order, and by `a` up to the eighth. Close to `x = a`, an `a` above 1e10 gives
/// NaN.
#[primitive(inputs(a, x), outputs(out))]
pub struct Igamma;

#[forward]
impl Igamma {
    fn compose(a: Node, x: Node) -> Result<Node> {
        Ok(GammaShare { above: false, order: 0 }.call(<(_, _)>::from(broadcast([a, x])?)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Tensor::from([0.1, 1.5, 4.0]), Tensor::scalar(1.3)))]
    }
}

#[bprop("Igamma")]
fn igamma(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `1 - Igamma(a, x)`, accurate where that is small.
#[primitive(inputs(a, x), outputs(out))]
pub struct Igammac;

#[forward]
impl Igammac {
    fn compose(a: Node, x: Node) -> Result<Node> {
        Ok(GammaShare { above: true, order: 0 }.call(<(_, _)>::from(broadcast([a, x])?)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Tensor::from([0.1, 4.0]), Tensor::from([0.6, 3.0])))]
    }
}

#[bprop("Igammac")]
fn igammac(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `Igamma` or `Igammac` of inputs of one shape, or a derivative by `a`.
#[primitive(inputs(a, x), outputs(out), batch(stack(a, x)), methods())]
struct GammaShare {
    /// Whether it is `Igammac`.
    above: bool,
    /// The order of the derivative, at most 8.
    order: usize,
}

#[forward]
impl GammaShare {
    fn infer(&self, a: &Abstract, x: &Abstract) -> Result<Abstract> {
        infer_derivative([self.order, 0], &[a, x])
    }

    fn kernel<T: Real>(&self, a: In<T>, x: In<T>, mut out: Unfilled<T>) {
        map_slowly(&[&a, &x], &mut out, &|[a, x, _]| self.at(a, x));
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { above: true, order: 1 }, (Tensor::from([0.1, 1.5]), Tensor::from([0.6, 3.0])))]
    }
}

impl GammaShare {
    #[inline(never)]
    fn at(&self, a: f64, x: f64) -> f64 {
        match self.order {
            0 => gamma_share(a, x, self.above),
            order => Jet::derivative([order, 0], [a, 0.0], &|a, _| gamma_share(a, x, self.above)),
        }
    }
}

#[bprop("GammaShare")]
fn gamma_share_gradient(a: Node, x: Node, above: bool, order: usize, dout: Node) -> Grads {
    let by_a: Node = GammaShare { above, order: order + 1 }.call((a, x));
    Grads { a: dout * by_a, x: if above { -dout } else { dout } * gamma_integrand(order, a, x) }
}

/// The integral of `t^(a - 1) (1 - t)^(b - 1) / beta(a, b)` from 0 to `x`, for floats `a > 0`, `b > 0` and
/// `0 <= x <= 1`.
///
/// It has derivatives by `x` of every order, and by `a` and `b` up to the fourth.
#[primitive(inputs(a, b, x), outputs(out))]
pub struct Betainc;

#[forward]
impl Betainc {
    fn compose(a: Node, b: Node, x: Node) -> Result<Node> {
        Ok(BetaShare { orders: [0, 0] }.call(<(_, _, _)>::from(broadcast([a, b, x])?)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Tensor::from([0.7, 3.0]), Tensor::scalar(2.0), Tensor::from([0.8, 0.3])))]
    }
}

#[bprop("Betainc")]
fn betainc(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `Betainc` of inputs of one shape, or a derivative by its parameters.
#[primitive(inputs(a, b, x), outputs(out), batch(stack(a, b, x)), methods())]
struct BetaShare {
    /// The orders of the derivative in `a` and in `b`.
    orders: [usize; 2],
}

#[forward]
impl BetaShare {
    fn infer(&self, a: &Abstract, b: &Abstract, x: &Abstract) -> Result<Abstract> {
        infer_derivative(self.orders, &[a, b, x])
    }

    fn kernel<T: Real>(&self, a: In<T>, b: In<T>, x: In<T>, mut out: Unfilled<T>) {
        map_slowly(&[&a, &b, &x], &mut out, &|[a, b, x]| self.at(a, b, x));
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { orders: [0, 1] }, (Tensor::scalar(1.5), Tensor::scalar(2.5), Tensor::scalar(0.2)))]
    }
}

impl BetaShare {
    #[inline(never)]
    fn at(&self, a: f64, b: f64, x: f64) -> f64 {
        match self.orders {
            [0, 0] => beta_share(a, b, x),
            orders => Jet::derivative(orders, [a, b], &|a, b| beta_share(a, b, x)),
        }
    }
}

#[bprop("BetaShare")]
fn beta_share_gradient(a: Node, b: Node, x: Node, orders: [usize; 2], dout: Node) -> Grads {
    let further =
        |of_a, of_b| dout * BetaShare { orders: [orders[0] + of_a, orders[1] + of_b] }.call::<Node>((a, b, x));
    Grads { a: further(1, 0), b: further(0, 1), x: dout * beta_integrand(orders, a, b, x) }
}

/// A derivative by `a` of the integrand of `Igamma`. Its large terms cancel, so it is worked out in `f64`.
fn gamma_integrand(order: usize, a: Node, x: Node) -> Node {
    let (dtype, [a, x]) = (a.dtype(), [a, x].map(|input| input.cast(DType::F64)));
    let (is_far, x) = (x.is_inf(), x.is_inf().select(1.0, x));
    let logarithm = |[order, _]: [usize; 2]| match order {
        0 => (a - 1.0).xlogy(x) - x - a.lgamma(),
        1 => x.equal(0.0).select(1.0, x).log() - a.digamma(),
        _ => -a.polygamma(order - 1),
    };
    is_far.select(0.0, exponential_derivative([order, 0], &logarithm)).cast(dtype)
}

/// The same for `Betainc`.
fn beta_integrand(orders: [usize; 2], a: Node, b: Node, x: Node) -> Node {
    let (dtype, [a, b, x]) = (a.dtype(), [a, b, x].map(|input| input.cast(DType::F64)));
    let log = |x: Node| x.equal(0.0).select(1.0, x).log();
    let logarithm = |orders: [usize; 2]| match orders {
        [0, 0] => (a - 1.0).xlogy(x) + (b - 1.0).xlogy(1.0 - x) + (a + b).lgamma() - a.lgamma() - b.lgamma(),
        [1, 0] => log(x) + (a + b).digamma() - a.digamma(),
        [0, 1] => log(1.0 - x) + (a + b).digamma() - b.digamma(),
        [order, 0] => (a + b).polygamma(order - 1) - a.polygamma(order - 1),
        [0, order] => (a + b).polygamma(order - 1) - b.polygamma(order - 1),
        [of_a, of_b] => (a + b).polygamma(of_a + of_b - 1),
    };
    exponential_derivative(orders, &logarithm).cast(dtype)
}

/// A derivative of `exp(f)` by two variables, from those of `f`: Leibniz's rule on `f' exp(f)`.
fn exponential_derivative(orders: [usize; 2], f: &dyn Fn([usize; 2]) -> Node) -> Node {
    let first = match orders {
        [0, 0] => return f(orders).exp(),
        [0, _] => [0, 1],
        _ => [1, 0],
    };
    let (m, n) = (orders[0] - first[0], orders[1] - first[1]);
    let term = |i, j| {
        binomial(m, i) * binomial(n, j) * f([i + first[0], j + first[1]]) * exponential_derivative([m - i, n - j], f)
    };
    (1..(m + 1) * (n + 1)).fold(term(0, 0), |sum, at| sum + term(at / (n + 1), at % (n + 1)))
}

/// The share of the gamma function's integral that lies below `x`, or above it.
#[inline(never)]
fn gamma_share<S: Smooth>(a: S, x: f64, above: bool) -> S {
    let shape = a.value();
    let (share, is_above) = if !(shape >= 0.0 && x >= 0.0) || shape == x && (x == 0.0 || x == f64::INFINITY) {
        (a.through(|_| f64::NAN), false)
    } else if x == 0.0 || shape == f64::INFINITY {
        (a.like(0.0), false)
    } else if x == f64::INFINITY {
        (a.like(0.0), true)
    } else if x >= shape + 1.0 && x >= SLOW_FRACTION {
        let terms = |n| ((a + -f64::from(n)) * f64::from(n), a * -1.0 + (x + f64::from(2 * n + 1)));
        (a * log_poisson(a, x).exponential() * continued_fraction(terms(0).1, terms), true)
    } else if shape < 0.25 && shape * x.ln() > -0.5 {
        (small_complement(a, x), true)
    } else {
        (log_poisson(a, x).exponential() * rising_series(a, x), false)
    };
    if is_above == above { share } else { share * -1.0 + 1.0 }
}

/// `1 + x / (a + 1) + x² / ((a + 1) (a + 2)) + ...`, two terms to a division, which is what takes the time.
fn rising_series<S: Smooth>(a: S, x: f64) -> S {
    let (mut term, mut sum) = (a.like(1.0), a.like(1.0));
    for n in (1..MOST_TERMS).step_by(2).map(f64::from) {
        let common = term * (a.like(x) / ((a + n) * (a + (n + 1.0))));
        term = common * x;
        sum = sum + (common * (a + (n + 1.0)) + term);
        if term.is_lost_in(sum) {
            return sum;
        }
    }
    sum * f64::NAN
}

/// The sum of terms of which `next` makes each from the one before and its number.
fn series<S: Smooth>(mut term: S, next: impl Fn(S, f64) -> S) -> S {
    let mut sum = term;
    for n in 1..MOST_TERMS {
        term = next(term, n.into());
        sum = sum + term;
        if term.is_lost_in(sum) {
            return sum;
        }
    }
    sum * f64::NAN
}

/// `log(x^a exp(-x) / gamma(a + 1))`
fn log_poisson<S: Smooth>(a: S, x: f64) -> S {
    let shape = a.value();
    a.through(|order| match order {
        // Stirling's series takes out the large terms, which cancel.
        0 if shape > 1e3 && x > 0.5 * shape => {
            let excess = (x - shape) / shape;
            shape * (excess.ln_1p() - excess)
                - 0.5 * (TAU * shape).ln()
                - (1.0 - 1.0 / (30.0 * shape * shape)) / (12.0 * shape)
        }
        0 => shape * x.ln() - x - libm::lgamma(shape + 1.0),
        _ => f64::from(order == 1) * x.ln() - log_gamma_derivative(order, shape + 1.0),
    })
}

/// The share above a small `x` for a small `a`, where that below is too close to 1.
fn small_complement<S: Smooth>(a: S, x: f64) -> S {
    let shape = a.value();
    // `shape + 1` has lost the last digits of `shape`, which the slope of `lgamma` near 1 puts back.
    let lost = (shape - ((shape + 1.0) - 1.0)) * (PI * PI / 6.0 * shape - 0.5772156649015329);
    let log = a * x.ln() - (a + 1.0).log_gamma() + -lost;
    let rest = series(a.like(-x) / (a + 1.0), |term, n| term * ((a + n) * -x / ((a + (n + 1.0)) * (n + 1.0))));
    let less_one = log.through(|order| if order == 0 { log.value().exp_m1() } else { log.value().exp() });
    (less_one + log.exponential() * a * rest) * -1.0
}

/// The share of the beta function's integral that lies below `x`.
#[inline(never)]
fn beta_share<S: Smooth>(a: S, b: S, x: f64) -> S {
    if !(a.value() > 0.0 && b.value() > 0.0 && (0.0..=1.0).contains(&x)) {
        return a.through(|_| f64::NAN);
    } else if x == 0.0 || x == 1.0 {
        return a.like(x);
    }
    let powers = a * x.ln() + b * (-x).ln_1p() + (a + b).log_gamma();
    // The fraction converges quickly below the mean, so beyond it the function is mirrored.
    let is_mirrored = x > (a.value() + 1.0) / (a.value() + b.value() + 2.0);
    let (a, b, x) = if is_mirrored { (b, a, 1.0 - x) } else { (a, b, x) };
    let terms = |n: u32| {
        let (half, end) = (f64::from(n / 2), a + f64::from(n));
        let numerator = if n % 2 == 1 { (a + half) * (a + b + half) * -x } else { (b + -half) * (half * x) };
        (numerator / (end * (a + f64::from(n - 1))), a.like(1.0))
    };
    let share = (powers - (a + 1.0).log_gamma() - b.log_gamma()).exponential() * continued_fraction(a.like(1.0), terms);
    if is_mirrored { share * -1.0 + 1.0 } else { share }
}
