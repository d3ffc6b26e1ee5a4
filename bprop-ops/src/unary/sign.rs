//! Magnitudes and signs.

use crate::prelude::*;

/// The absolute value, for floats and integers. The gradient at 0 is 0.
#[primitive(inputs(x))]
pub struct Abs;

#[forward]
impl Abs {
    fn element<T: Number>(x: T) -> T {
        // Adding zero turns -0 into +0.
        if x < T::ZERO { x.negated() } else { x.plus(T::ZERO) }
    }
}

#[bprop("Abs")]
fn abs(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.sign() }
}

/// -1, 0 or 1 in the dtype of `x`, for floats and integers; NaN gives 0. The gradient is zero, also at the jump.
#[primitive(inputs(x))]
pub struct Sign;

#[forward]
impl Sign {
    fn element<T: Number>(x: T) -> T {
        (x > T::ZERO).cast::<T>().minus((x < T::ZERO).cast())
    }
}

#[bprop("Sign")]
fn sign(x: Node) -> Grads {
    Grads { x: x.out_zeros() }
}
