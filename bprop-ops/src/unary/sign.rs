//! Magnitudes and signs.

use crate::binary::DirectionCosine;
use crate::prelude::*;

/// The absolute value, for floats and integers, and the real modulus of a complex number. The gradient at 0 is 0.
#[primitive(inputs(x))]
pub struct Abs;

#[forward]
impl Abs {
    fn element<T: Number>(x: T) -> T {
        // Adding zero turns -0 into +0.
        if x < T::ZERO { x.negated() } else { x.plus(T::ZERO) }
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        x.complex_abs()
    }
}

#[bprop("Abs", complex)]
fn abs(ib: &Builder, x: Node, dout: Node) -> Result<Grads> {
    if x.dtype().is_complex() { ib.through_composition() } else { Ok(Grads { x: dout * x.sign() }) }
}

/// -1, 0 or 1 in the dtype of `x`, for floats and integers; NaN gives 0. The gradient is zero, also at the jump.
///
/// For a complex number it is `x / abs(x)`, with the derivatives of that formula, and 0 at 0.
#[primitive(inputs(x))]
pub struct Sign;

#[forward]
impl Sign {
    fn element<T: Number>(x: T) -> T {
        (x > T::ZERO).cast::<T>().minus((x < T::ZERO).cast())
    }

    #[complex]
    fn of_complex(x: Node) -> Node {
        let (a, b) = (x.real(), x.imag());
        DirectionCosine.call::<Node>((a, b)).with_imag(DirectionCosine.call::<Node>((b, a)))
    }
}

#[bprop("Sign", complex)]
fn sign(ib: &Builder, x: Node) -> Result<Grads> {
    if x.dtype().is_complex() { ib.through_composition() } else { Ok(Grads { x: x.out_zeros() }) }
}
