//! The error function, its complement and its inverse.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::series::Chebyshev;
use crate::prelude::*;

/// The error function.
#[primitive(inputs(x))]
pub struct Erf;

#[forward]
impl Erf {
    fn element<T: Real>(x: T) -> T {
        x.erf()
    }
}

#[bprop("Erf")]
fn erf(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (FRAC_2_SQRT_PI * (-x * x).exp()) }
}

/// `1 - erf(x)`, accurate for large `x`.
#[primitive(inputs(x))]
pub struct Erfc;

#[forward]
impl Erfc {
    fn element<T: Real>(x: T) -> T {
        x.erfc()
    }
}

#[bprop("Erfc")]
fn erfc(x: Node, dout: Node) -> Grads {
    Grads { x: dout * (-FRAC_2_SQRT_PI * (-x * x).exp()) }
}

/// The inverse of the error function. At -1 and 1 it is -inf and +inf, with a derivative of +inf.
#[primitive(inputs(x), domain(x = -0.8..0.8))]
pub struct Erfinv;

#[forward]
impl Erfinv {
    fn element<T: Real>(x: T) -> T {
        let s = (T::of(4.0) - x.mul_add(-x, T::ONE).ln()).sqrt();
        let value = x * s * inverse_over_size(s);
        if x.abs() == T::ONE { x * s } else { value }
    }
}

#[bprop("Erfinv")]
fn erfinv(out: Node, dout: Node) -> Grads {
    Grads { x: dout * ((out * out).exp() / FRAC_2_SQRT_PI) }
}

/// `erfinv(x) / (x s)`, for `s = sqrt(4 - log(1 - x^2))` from 2 to 6.375.
#[inline(always)]
pub(super) fn inverse_over_size<T: Real>(s: T) -> T {
    INVERSE.in_reciprocal(s, 2.0, 6.375)
}

#[rustfmt::skip]
const INVERSE: Chebyshev<40, 18> = Chebyshev([
    0.691367403713635, -0.25452899383814526, -0.007770653445992286, 0.013246296501324589, 0.0021698892269727595,
    -0.0010785366293710984, -0.0004777535744708228, 0.0001236520058997816, 9.206439573391679e-5, -1.81316094996307e-5,
    -1.7279955555871e-5, 3.4919117078121e-6, 3.0984295555187e-6, -7.8800923863335e-7, -5.073753719573e-7,
    1.779722055975e-7, 7.069693141446e-8, -3.61064972029e-8, -7.38588172925e-9, 6.1295664393e-9, 4.006193699e-10,
    -8.1299007833e-10, 1.07684573e-11, 7.83313634e-11, 5.181919e-12, -6.7730921e-12, -4.4838851e-12, 1.6433003e-12,
    1.172925e-12, -5.69416e-13, -1.476227e-13, 1.317668e-13, 9.0114e-16, -1.92869e-14, 2.754e-15, 1.7318e-15, -3.32e-16,
    -1.346e-16, -2.13e-17, 3.44e-17,
]);
