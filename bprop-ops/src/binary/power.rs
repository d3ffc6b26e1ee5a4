//! Powers of two tensors.

use super::guarded::both_zero;
use crate::prelude::*;

/// `x^y` with `0^0 = 1`, for floats and integers. A negative float needs a whole `y`, or gives NaN.
///
/// An integer power wraps around, and is rounded toward zero if `y` is negative; 0 to such a power is 0. A complex one is
/// `exp(y * log(x))`.
///
/// The gradient of `x` is 0 where `y` is 0. That of `y` is 0 where `x` is 0 and `y` is not negative.
#[primitive(inputs(x, y), outputs(out), domain(x = 0.3..2.0))]
pub struct Pow;

#[forward]
impl Pow {
    fn element<T: Number>(x: T, y: T) -> T {
        if T::DTYPE.is_float() {
            x.cast::<T::Quotient>().powf(y.cast()).cast()
        } else {
            T::of_integer(integer_power(x.cast(), y.cast()))
        }
    }

    #[complex]
    fn of_complex(x: Node, y: Node) -> Node {
        let of_zero =
            y.equal(0.0).select(x.scalar_like(1.0), y.real().greater(0.0).select(x.scalar_like(0.0), f64::NAN));
        x.equal(0.0).select(of_zero, (y * x.log()).exp())
    }
}

#[bprop("Pow", holomorphic)]
fn pow(x: Node, y: Node, out: Node, dout: Node) -> Grads {
    // A base of 1 stands in for 0 where a gradient vanishes, so that no order meets `0 * inf`.
    let lowered = both_zero(x, y).select(1.0, x).pow(y - 1.0);
    if x.dtype().is_complex() {
        return Grads { x: dout * (y * lowered), y: dout * (x.equal(0.0).select(1.0, x).log() * out) };
    }
    // For a huge `y`, `y - 1` rounds to an even number and loses the sign of `x`. A power of 0 outweighs even +inf.
    let is_huge = y.abs().greater_equal(2f64.powi(if x.dtype() == DType::F32 { 24 } else { 53 }));
    let slope = lowered.mul_no_nan(is_huge.select(y.mul_no_nan(x.sign() * lowered.sign()), y));
    let base = x.equal(0.0).logical_and(y.greater_equal(0.0)).select(1.0, x);
    Grads { x: dout * slope, y: dout * base.log().mul_no_nan(out) }
}

fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base != 1 && base != -1 {
        return 0;
    }
    let (mut power, mut bits) = (1i64, exponent.unsigned_abs());
    while bits > 0 {
        if bits & 1 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, bits) = (base.wrapping_mul(base), bits >> 1);
    }
    power
}

/// `(x - y)^2`, for floats and integers.
#[primitive(inputs(x, y), outputs(out))]
pub struct SquaredDifference;

#[forward]
impl SquaredDifference {
    fn element<T: Number>(x: T, y: T) -> T {
        x.minus(y).times(x.minus(y))
    }
}

#[bprop("SquaredDifference")]
fn squared_difference(x: Node, y: Node, dout: Node) -> Grads {
    let gradient = dout * (2.0 * (x - y));
    Grads { x: gradient, y: -gradient }
}
