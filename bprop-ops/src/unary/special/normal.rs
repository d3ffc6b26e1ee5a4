//! The normal distribution, and its tail without the Gaussian factor.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2, TAU};

use super::erf::inverse_over_size;
use super::series::{Chebyshev, infer_with_order, map, map_slowly};
use crate::prelude::*;

/// `exp(x²) erfc(x)`, which neither overflows nor underflows for large `x`.
#[primitive(inputs(x))]
pub struct Erfcx;

#[forward]
impl Erfcx {
    fn element<T: Real>(x: T) -> T {
        scaled_tail(x)
    }
}

#[bprop("Erfcx")]
fn erfcx(x: Node, dout: Node) -> Grads {
    Grads { x: dout * ErfcxDerivative { order: 1 }.call::<Node>(x) }
}

/// A derivative of `Erfcx`.
#[primitive(inputs(x), batch(stack(x)), methods())]
struct ErfcxDerivative {
    /// Its order, at most 170.
    order: usize,
}

#[forward]
impl ErfcxDerivative {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_with_order(x, self.order)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        match self.order {
            1 => map(
                &x,
                &mut y,
                #[inline(always)]
                |x| tail_slope(x),
            ),
            order => map_slowly(&[&x], &mut y, &|[x, ..]| tail_derivative(order, x)),
        }
    }

    fn samples() -> Vec<Sample> {
        [1, 2].sampled(|order| Sample::new(Self { order }, Tensor::from([-0.8, 5.0, 7.0, 40.0])))
    }
}

#[bprop("ErfcxDerivative")]
fn erfcx_derivative(x: Node, order: usize, dout: Node) -> Grads {
    Grads { x: dout * ErfcxDerivative { order: order + 1 }.call::<Node>(x) }
}

#[inline(always)]
fn scaled_tail<T: Real>(x: T) -> T {
    let right = SCALED.on_half_line(x.abs(), 4.0) / (x.abs() + T::ONE);
    if x < T::ZERO { T::of(2.0) * (x * x).exp() - right } else { right }
}

#[inline(always)]
fn tail_slope<T: Real>(x: T) -> T {
    let right = SLOPE.on_half_line(x.abs(), 4.0) * (x.abs() + T::ONE).recip().square();
    if x < T::ZERO { T::of(4.0) * x * (x * x).exp() + right } else { right }
}

/// By `y(n + 1) = 2 x y(n) + 2 n y(n - 1)`, whose terms cancel for a large `x`, unless it runs downward.
#[inline(never)]
fn tail_derivative(order: usize, x: f64) -> f64 {
    let value = scaled_tail(x);
    if x < 6.0 {
        let step = |(own, next): (f64, f64), n| (next, 2.0 * x * next + 2.0 * n as f64 * own);
        return (1..=order).fold((value, 2.0 * x * value - FRAC_2_SQRT_PI), step).0;
    }
    let step = |(ratio, product): (f64, f64), n| {
        let ratio = n as f64 / (0.5 * ratio - x);
        (ratio, if n <= order { product * ratio } else { product })
    };
    (1..=2 * order + 20).rev().fold((0.0, value), step).1
}

/// The distribution function of the standard normal distribution, accurate in both tails.
#[primitive(inputs(x))]
pub struct Ndtr;

#[forward]
impl Ndtr {
    fn compose(x: Node) -> Node {
        0.5 * (x * -FRAC_1_SQRT_2).erfc()
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([4]))]
    }
}

#[bprop("Ndtr")]
fn ndtr(x: Node, dout: Node) -> Grads {
    Grads { x: dout * density(x) }
}

fn density(x: Node) -> Node {
    (-0.5 * x * x).exp() * TAU.sqrt().recip()
}

/// `log(Ndtr(x))`, also where that underflows or rounds to 1.
#[primitive(inputs(x))]
pub struct LogNdtr;

#[forward]
impl LogNdtr {
    fn compose(x: Node) -> Node {
        let (tail, exponent) = (0.5 * (x.abs() * FRAC_1_SQRT_2).erfcx(), -0.5 * x * x);
        x.greater(0.0).select((-tail * exponent.exp()).log1p(), tail.log() + exponent)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Tensor::from([-12.0, -0.7, 0.4, 3.0]))]
    }
}

#[bprop("LogNdtr")]
fn log_ndtr(x: Node, dout: Node) -> Grads {
    // `density(x) / ndtr(x)`, of which both underflow on the left.
    let (right, left) = (x.greater(0.0).select(x, 0.0), x.greater(0.0).select(0.0, x));
    let on_the_left = (FRAC_2_SQRT_PI / SQRT_2) / (left * -FRAC_1_SQRT_2).erfcx();
    Grads { x: dout * x.greater(0.0).select(density(right) / right.ndtr(), on_the_left) }
}

/// The inverse of `Ndtr`. At 0 and 1 it is -inf and +inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = 0.1..0.9))]
pub struct Ndtri;

#[forward]
impl Ndtri {
    fn element<T: Real>(x: T) -> T {
        let s = (T::of(4.0) - (T::of(4.0) * x * (T::ONE - x)).ln()).sqrt();
        let far = DEEP.in_reciprocal(s, 6.375, 27.5);
        let ratio = if s < T::of(6.375) { inverse_over_size(s) } else { far };
        T::of(SQRT_2) * (x + x - T::ONE) * s * ratio
    }
}

#[bprop("Ndtri")]
fn ndtri(out: Node, dout: Node) -> Grads {
    Grads { x: dout * (TAU.sqrt() * (0.5 * out * out).exp()) }
}

/// `(x + 1) erfcx(x)` on the half line around 4.
#[rustfmt::skip]
const SCALED: Chebyshev<24, 13> = Chebyshev([
    0.7377924971155532, -0.21817361893805362, 0.049503721225762784, -0.002572698228063371, -0.004193339501765898,
    0.002573288148506926, -0.000954537878646794, 0.000260475747532944, -5.3142109585008e-5, 7.433019050177e-6,
    -4.31060013596e-7, -8.6667844619e-8, 2.4441299316e-8, -1.395817933e-9, -4.62925793e-10, 9.1584321e-11,
    4.099661e-12, -3.107093e-12, 1.08592e-13, 9.3156e-14, -8.66e-15, -2.822e-15, 4.04e-16, 9.25e-17,
]);

/// `(x + 1)²` times the derivative of `erfcx(x)`, likewise.
#[rustfmt::skip]
const SLOPE: Chebyshev<26, 14> = Chebyshev([
    -0.8505034787220818, 0.3258009657744884, -0.019811496457542304, -0.03604940011247209, 0.022702322318108408,
    -0.007741571372092211, 0.001474970390886755, 3.0289844891816e-5, -0.000134929510082103, 5.3220840512052e-5,
    -1.1841787670202e-5, 1.340087361961e-6, 7.2380226258e-8, -5.4143994226e-8, 6.370689409e-9, 8.51699847e-10,
    -3.1443196e-10, 4.418355e-12, 1.0577196e-11, -9.88364e-13, -3.23878e-13, 5.5005e-14, 1.01e-14, -2.516e-15,
    -3.48e-16, 1.09e-16,
]);

/// The continuation of [`inverse_over_size`] in `1 / s`, for `s` from 27.5 to 6.375.
#[rustfmt::skip]
const DEEP: Chebyshev<23, 8> = Chebyshev([
    0.9660623769900287, -0.03385631953934684, -0.004623380093232391, 4.7052472133164e-5, -1.1488910915052e-5,
    1.121058811969e-6, -2.06753184567e-7, 3.9235553335e-8, -8.481962317e-9, 1.951870442e-9, -4.73845421e-10,
    1.19710202e-10, -3.1233077e-11, 8.366073e-12, -2.290697e-12, 6.38995e-13, -1.8112e-13, 5.2055e-14, -1.5144e-14,
    4.453e-15, -1.322e-15, 3.96e-16, -1.19e-16,
]);
