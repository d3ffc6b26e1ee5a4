//! The Hurwitz zeta function.

use bprop::kernel::vectorize;

use super::gamma::EULER_MACLAURIN;
use super::jet::{Jet, MOST_TERMS, Smooth, infer_derivative};
use super::series::{broadcast, map_slowly};
use crate::prelude::*;

/// The sum of `(k + q)^-x` over `k` from 0, for floats `x >= 1` and `q > 0`. It is +inf at `x = 1`.
///
/// It has derivatives by `q` of every order, and by `x` up to the eighth.
#[primitive(inputs(x, q), outputs(out))]
pub struct Zeta;

#[forward]
impl Zeta {
    fn compose(x: Node, q: Node) -> Result<Node> {
        broadcast([x, q]).map(|[x, q]| by_x(0, x, q))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Tensor::from([1.5, 4.0]), Tensor::from([0.6, 20.0])))]
    }
}

#[bprop("Zeta")]
fn zeta(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// `Zeta` of inputs of one shape, or a derivative by `x`.
#[primitive(inputs(x, q), outputs(out), batch(stack(x, q)), methods())]
struct ZetaDerivative {
    /// The order of the derivative, at most 8.
    order: usize,
}

#[forward]
impl ZetaDerivative {
    fn infer(&self, x: &Abstract, q: &Abstract) -> Result<Abstract> {
        infer_derivative([self.order, 0], &[x, q])
    }

    fn kernel<T: Real>(&self, x: In<T>, q: In<T>, mut out: Unfilled<T>) {
        map_slowly(&[&x, &q], &mut out, &|[x, q, _]| hurwitz_derivative(self.order, x, q));
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { order: 1 }, (Tensor::scalar(2.5), Tensor::scalar(0.7)))]
    }
}

#[bprop("ZetaDerivative")]
fn zeta_derivative(x: Node, q: Node, order: usize, dout: Node) -> Grads {
    let lower = order.checked_sub(1).map_or(x.out_zeros(), |lower| order as f64 * by_x(lower, x + 1.0, q));
    Grads { x: dout * by_x(order + 1, x, q), q: -dout * (x * by_x(order, x + 1.0, q) + lower) }
}

fn by_x(order: usize, x: Node, q: Node) -> Node {
    ZetaDerivative { order }.call((x, q))
}

#[inline(never)]
fn hurwitz_derivative(order: usize, x: f64, q: f64) -> f64 {
    if order == 0 { hurwitz(x, q) } else { Jet::derivative([order, 0], [x, 0.0], &|x, _| hurwitz(x, q)) }
}

/// The first terms one by one, and the rest by the Euler-Maclaurin formula.
#[inline(never)]
fn hurwitz<S: Smooth>(x: S, q: f64) -> S {
    if !(x.value() > 1.0 && q > 0.0) {
        let pole = if x.value() == 1.0 && q > 0.0 { f64::INFINITY } else { f64::NAN };
        return x.through(|order| pole * (-1f64).powi(order as i32));
    }
    let with_slopes = |value: f64, base: f64, exponent: S| {
        exponent
            .through(|order| if order == 0 || value == 0.0 { value } else { value * (-base.ln()).powi(order as i32) })
    };
    let (mut sum, mut base, mut values) = (x.like(0.0), q, [0.0; AT_ONCE]);
    for k in 1..MOST_TERMS {
        if base >= 1.5 * x.value() + 10.0 {
            break;
        }
        let at = (k - 1) as usize % AT_ONCE;
        if at == 0 {
            values = powers(q, f64::from(k - 1), -x.value());
        }
        let term = with_slopes(values[at], base, x);
        (sum, base) = (sum + term, q + f64::from(k));
        if term.is_lost_in(sum) {
            return sum;
        }
    }
    let inverse = base.recip();
    let (mut tail, mut factor) = (x.like(1.0) / (x + -1.0) + 0.5 * inverse, x * inverse * inverse);
    for (k, coefficient) in (1u8..).step_by(2).map(f64::from).zip(EULER_MACLAURIN) {
        tail = tail + factor * coefficient;
        factor = factor * ((x + k) * inverse) * ((x + (k + 1.0)) * inverse);
    }
    sum + tail * with_slopes(base.powf(1.0 - x.value()), base, x + -1.0)
}

/// The terms that are raised to their power together.
const AT_ONCE: usize = 16;

/// `(q + k)^exponent` for the next few `k`.
#[inline(never)]
fn powers(q: f64, first: f64, exponent: f64) -> [f64; AT_ONCE] {
    let mut values: [f64; AT_ONCE] = std::array::from_fn(|k| q + (first + k as f64));
    // A slice of unknown length keeps the loop from being unrolled instead of vectorised.
    let all = std::hint::black_box(&mut values[..]);
    vectorize(
        #[inline(always)]
        || {
            for value in all {
                *value = Real::powf(*value, exponent);
            }
        },
    );
    values
}
