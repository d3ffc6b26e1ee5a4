//! Hyperbolic functions and their inverses.

use std::f64::consts::LN_2;

use crate::complex::Parts;
use crate::prelude::*;

/// The hyperbolic tangent.
#[primitive(inputs(x))]
pub struct Tanh;

#[forward]
impl Tanh {
    fn element<T: Real>(x: T) -> T {
        x.tanh()
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).tanh().joined()
    }
}

#[bprop("Tanh", holomorphic)]
fn tanh(out: Node, dout: Node) -> Grads {
    Grads { x: TanhGrad.call((out, dout)) }
}

/// `dy * (1 - y^2)`: the gradient of [`Tanh`], from its output `y`.
#[primitive(inputs(y, dy), outputs(dx), linear(dy), methods())]
pub struct TanhGrad;

#[forward]
impl TanhGrad {
    fn element<T: Real>(y: T, dy: T) -> T {
        dy * y.mul_add(-y, T::ONE)
    }

    #[complex]
    fn of_complex(y: Node, dy: Node) -> Node {
        dy * ((1.0 - y) * (1.0 + y))
    }
}

#[bprop("TanhGrad", holomorphic)]
fn tanh_grad(y: Node, dy: Node, dout: Node) -> Grads {
    Grads { y: dout * dy * (-2.0 * y), dy: TanhGrad.call((y, dout)) }
}

/// `1 - x^2` with one rounding, which keeps it accurate near ±1.
pub(super) fn one_minus_square(x: Node) -> Node {
    TanhGrad.call((x, 1.0))
}

/// `sqrt(1 + x^2)`, for a real `x` without overflow.
pub(super) fn root_of_one_plus_square(x: Node) -> Node {
    if x.dtype().is_complex() { (1.0 + x * x).sqrt() } else { x.hypot(1.0) }
}

/// Beyond this `e^-x` is lost beside `e^x`. That is then taken as a square, since it overflows before its half does.
const ONE_SIDED: f64 = 40.0;

/// The hyperbolic sine.
#[primitive(inputs(x))]
pub struct Sinh;

#[forward]
impl Sinh {
    fn element<T: Real>(x: T) -> T {
        let (half, far) = (T::of(0.5), x.abs() > T::of(ONE_SIDED));
        let m = (x.abs() * if far { half } else { T::ONE }).exp_m1();
        let e = m + T::ONE;
        (if far { half * e * e } else { half * (m + m / e) }).copysign(x)
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).sinh().joined()
    }
}

#[bprop("Sinh", holomorphic)]
fn sinh(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.cosh() }
}

/// The hyperbolic cosine.
#[primitive(inputs(x))]
pub struct Cosh;

#[forward]
impl Cosh {
    fn element<T: Real>(x: T) -> T {
        let (half, far) = (T::of(0.5), x.abs() > T::of(ONE_SIDED));
        let e = (x.abs() * if far { half } else { T::ONE }).exp();
        if far { half * e * e } else { half * e + half / e }
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).cosh().joined()
    }
}

#[bprop("Cosh", holomorphic)]
fn cosh(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.sinh() }
}

/// The inverse hyperbolic sine.
#[primitive(inputs(x))]
pub struct Asinh;

#[forward]
impl Asinh {
    fn element<T: Real>(x: T) -> T {
        let (size, square) = (x.abs(), x.square());
        log_of_sum(size, square / (T::ONE + (T::ONE + square).sqrt())).copysign(x)
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).asinh().joined()
    }
}

#[bprop("Asinh", holomorphic)]
fn asinh(x: Node, dout: Node) -> Grads {
    Grads { x: dout / root_of_one_plus_square(x) }
}

/// The inverse hyperbolic cosine. Its derivative at 1 is +inf.
#[primitive(inputs(x), domain(x = 1.3..4.0))]
pub struct Acosh;

#[forward]
impl Acosh {
    fn element<T: Real>(x: T) -> T {
        let value = log_of_sum(x - T::ONE, x.mul_add(x, -T::ONE).sqrt());
        if x < T::ONE { T::NAN } else { value }
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).acosh().joined()
    }
}

#[bprop("Acosh", holomorphic)]
fn acosh(x: Node, dout: Node) -> Grads {
    // Two roots, since `x^2 - 1` can overflow.
    Grads { x: dout * ((x - 1.0).rsqrt() * (x + 1.0).rsqrt()) }
}

/// The inverse hyperbolic tangent. At -1 and 1 it is -inf and +inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = -0.8..0.8))]
pub struct Atanh;

#[forward]
impl Atanh {
    fn element<T: Real>(x: T) -> T {
        let size = x.abs();
        (T::of(0.5) * ((size + size) / (T::ONE - size)).ln_1p()).copysign(x)
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        Parts::of(x).atanh().joined()
    }
}

#[bprop("Atanh", holomorphic)]
fn atanh(x: Node, dout: Node) -> Grads {
    Grads { x: dout / one_minus_square(x) }
}

/// `log(1 + x + root)`, where `root` tends to `x` as that grows, and may have overflowed on its way.
#[inline(always)]
fn log_of_sum<T: Real>(x: T, root: T) -> T {
    let (root, doubling) = if x > T::EPSILON.recip() { (T::ZERO, T::of(LN_2)) } else { (root, T::ZERO) };
    (x + root).ln_1p() + doubling
}
