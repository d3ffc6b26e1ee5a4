//! The four operations, and negation.

use super::{ImagPartExt, MakeComplexExt, RealPartExt};
use crate::{Node, Number, Primitive, Real, bprop, forward, primitive};

/// `x + y`, for floats and integers. The inputs broadcast.
#[primitive(inputs(x, y), outputs(out), linear(x, y), neutral(x, y), instruction(add), methods())]
pub struct Add;

#[forward]
impl Add {
    fn element<T: Number>(x: T, y: T) -> T {
        x.plus(y)
    }
}

#[bprop("Add", complex)]
fn add(dout: Node) -> Grads {
    Grads { x: dout, y: dout }
}

/// `x - y`, for floats and integers. The inputs broadcast.
#[primitive(inputs(x, y), outputs(out), linear(x, y), neutral(y), instruction(sub), methods())]
pub struct Sub;

#[forward]
impl Sub {
    fn element<T: Number>(x: T, y: T) -> T {
        x.minus(y)
    }
}

#[bprop("Sub", complex)]
fn sub(dout: Node) -> Grads {
    Grads { x: dout, y: -dout }
}

/// `x * y`, for floats and integers. The inputs broadcast.
#[primitive(inputs(x, y), outputs(out), linear(x), linear(y), instruction(mul), methods())]
pub struct Mul;

#[forward]
impl Mul {
    fn element<T: Number>(x: T, y: T) -> T {
        x.times(y)
    }
}

#[bprop("Mul", holomorphic)]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

/// `x / y`. The inputs broadcast, and two integers give their true quotient as `f32`.
#[primitive(inputs(x, y), outputs(out), linear(x), domain(y = 0.5..2.0), instruction(div), methods())]
pub struct Div;

#[forward]
impl Div {
    fn element<T: Number>(x: T, y: T) -> T::Quotient {
        x.cast::<T::Quotient>() / y.cast()
    }

    #[complex]
    fn by_parts(x: Node, y: Node) -> Node {
        let (real, imag) = ComplexQuotient.call((x.real(), x.imag(), y.real(), y.imag()));
        real.with_imag(imag)
    }
}

#[bprop("Div", holomorphic)]
fn div(y: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout / y, y: -(dout / y) * out }
}

/// The parts of `(a + i b) / (c + i d)`, by Smith's method, which squares nothing. It computes a complex `Div`.
#[primitive(inputs(a, b, c, d), outputs(real, imag), no_grad(a, b, c, d), methods())]
struct ComplexQuotient;

#[forward]
impl ComplexQuotient {
    fn element<T: Real>(a: T, b: T, c: T, d: T) -> (T, T) {
        // In `f32`, the smaller part would underflow on the way.
        let (a, b, c, d): (f64, f64, f64, f64) = (a.cast(), b.cast(), c.cast(), d.cast());
        // A quarter turn of both numbers makes the divisor's real part the larger one.
        let (a, b, c, d) = if c.abs() < d.abs() { (b, -a, d, -c) } else { (a, b, c, d) };
        let is_huge = (c.abs() > f64::MAX * 0.5) | (a.abs() + b.abs()).is_infinite();
        let scale = if is_huge { 0.5 } else { 1.0 };
        let (a, b, ratio) = (a * scale, b * scale, if d == 0.0 { d } else { d / c });
        let divisor = (d * scale).mul_add(ratio, c * scale);
        // A real divisor must not mix the parts, of which one may be infinite.
        let (real, imag) = if ratio == 0.0 { (a, b) } else { (b.mul_add(ratio, a), a.mul_add(-ratio, b)) };
        (T::of(real / divisor), T::of(imag / divisor))
    }
}

/// `-x`, for floats and integers.
#[primitive(inputs(x), linear(x), instruction(neg), methods())]
pub struct Neg;

#[forward]
impl Neg {
    fn element<T: Number>(x: T) -> T {
        x.negated()
    }
}

#[bprop("Neg", complex)]
fn neg(dout: Node) -> Grads {
    Grads { x: -dout }
}
