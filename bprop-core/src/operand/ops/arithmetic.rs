//! The four operations, and negation.

use crate::{Node, Number, bprop, forward, primitive};

/// `x + y`, for floats and integers. The inputs broadcast.
#[primitive(inputs(x, y), outputs(out), linear(x, y), neutral(x, y), instruction(add), methods())]
pub struct Add;

#[forward]
impl Add {
    fn element<T: Number>(x: T, y: T) -> T {
        x.plus(y)
    }
}

#[bprop("Add")]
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

#[bprop("Sub")]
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

#[bprop("Mul")]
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
}

#[bprop("Div")]
fn div(y: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout / y, y: -(dout / y) * out }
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

#[bprop("Neg")]
fn neg(dout: Node) -> Grads {
    Grads { x: -dout }
}
