//! The modulus and the angle.

use std::f64::consts::PI;

use super::complex_sample;
use crate::checks::require_same_floats;
use crate::prelude::*;

/// The complex number `abs * (cos(angle) + i sin(angle))`, for two tensors of `f32` or of `f64`, which broadcast.
#[primitive(inputs(abs, angle), linear(abs))]
pub struct Polar;

#[forward]
impl Polar {
    fn compose(abs: Node, angle: Node) -> Result<Node> {
        require_same_floats(&[abs, angle])?;
        Ok((abs * angle.cos()).with_imag(abs * angle.sin()))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 1]), Sample::floats([3])))]
    }
}

#[bprop("Polar")]
fn polar(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The angle of a complex number or a real float, in `[-pi, pi]` and in the real dtype.
///
/// On the negative real axis the sign of the zero imaginary part picks the end. At 0 the value and the gradient are 0.
#[primitive(inputs(x))]
pub struct Angle;

#[forward]
impl Angle {
    fn compose(x: Node) -> Result<Node> {
        if x.dtype().is_complex() {
            return Ok(x.imag().atan2(x.real()));
        }
        require_same_floats(&[x])?;
        Ok(x.less(0.0).select(x.scalar_like(PI), 0.0))
    }

    fn samples() -> Vec<Sample> {
        [complex_sample(&[4]), Sample::floats([4])].sampled(|x| Sample::new(Self, x))
    }
}

#[bprop("Angle")]
fn angle(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The modulus of a complex number, in the real dtype, without overflow or underflow in the squares.
///
/// The gradient at 0 is 0. A real tensor is refused; `Abs` takes both.
#[primitive(inputs(x))]
pub struct ComplexAbs;

#[forward]
impl ComplexAbs {
    fn compose(x: Node) -> Result<Node> {
        ensure!(x.dtype().is_complex(), Type, "takes c64 or c128, not {}", x.dtype());
        Ok(x.real().hypot(x.imag()))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, complex_sample(&[4]))]
    }
}

#[bprop("ComplexAbs")]
fn complex_abs(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
