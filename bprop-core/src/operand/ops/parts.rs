//! Complex numbers from their parts, and back.

use num_complex::Complex;

use crate::operand::Forward;
use crate::primitive::{Binding, Extras, Handover, Packing, Signature, unsupported};
use crate::{DType, DTypeExt, Node, Operand, Real, Result, Sample, Tensor, bprop, ensure, forward, primitive};

/// The complex number `real + i imag`, for two tensors of `f32` or of `f64`, which broadcast.
///
/// No arithmetic is done, so an infinite part leaves the other as it is. The Rust type is `MakeComplex`.
#[primitive(name = "Complex", inputs(real, imag), linear(real, imag), methods(with_imag()))]
pub struct MakeComplex;

#[diagnostic::do_not_recommend]
impl Forward for MakeComplex {
    const ELEMENTWISE: bool = true;

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        fn join<T: Real>(signature: &Signature<'_>) -> Result<Binding> {
            Binding::map(signature, |(real, imag): (T, T)| Complex::new(real, imag))
        }
        let binding = match signature.common_dtype(&[0, 1])?.unwrap_or(DType::F32) {
            DType::F32 => join::<f32>(&signature),
            DType::F64 => join::<f64>(&signature),
            other => Err(unsupported(other, "f32 or f64")),
        };
        Ok(Binding { packing: Some(Packing::Packs), ..binding? })
    }
}

#[bprop("MakeComplex", complex)]
fn make_complex(dout: Node) -> Grads {
    Grads { real: dout.real(), imag: dout.imag() }
}

/// The real part, in the real dtype. A real float is returned as it is. The Rust type is `RealPart`.
#[primitive(name = "Real", inputs(x), linear(x), methods(real()))]
pub struct RealPart;

#[diagnostic::do_not_recommend]
impl Forward for RealPart {
    const ELEMENTWISE: bool = true;

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        part::<0>(&signature)?.map_or_else(|| Binding::handover(&signature, Handover::Input), Ok)
    }
}

#[bprop("RealPart", complex)]
fn real_part(x: Node, dout: Node) -> Grads {
    Grads { x: if x.dtype().is_complex() { dout.with_imag(dout.out_zeros()) } else { dout } }
}

/// The imaginary part, in the real dtype. A real float gives zeros. The Rust type is `ImagPart`.
#[primitive(name = "Imag", inputs(x), linear(x), methods(imag()))]
pub struct ImagPart;

#[diagnostic::do_not_recommend]
impl Forward for ImagPart {
    const ELEMENTWISE: bool = true;
    const EXTRAS: Extras = Extras {
        composition: |_, inputs| {
            let x = inputs.items[0];
            Some(Ok(vec![Node::constant(&Tensor::zeros(x.dtype(), x.shape()))]))
        },
        ..Extras::NONE
    };

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        Ok(part::<1>(&signature)?.unwrap_or_else(Binding::composition))
    }
}

#[bprop("ImagPart", complex)]
fn imag_part(x: Node, dout: Node) -> Grads {
    Grads { x: if x.dtype().is_complex() { dout.out_zeros().with_imag(dout) } else { x.out_zeros() } }
}

/// One part of a complex input, and nothing for a real float.
fn part<const AT: usize>(signature: &Signature<'_>) -> Result<Option<Binding>> {
    fn of<T: Real, const AT: usize>(signature: &Signature<'_>) -> Result<Option<Binding>> {
        let binding = Binding::map(signature, |(z,): (Complex<T>,)| [z.re, z.im][AT])?;
        Ok(Some(Binding { packing: Some(Packing::Unpacks(AT)), ..binding }))
    }
    let x = &signature.inputs.items[0];
    x.require_dense("x")?;
    match x.dtype {
        DType::C64 => of::<f32, AT>(signature),
        DType::C128 => of::<f64, AT>(signature),
        other if other.is_float() => Ok(None),
        other => Err(unsupported(other, "floats or complex numbers")),
    }
}

/// The complex conjugate. A real float is returned as it is.
#[primitive(inputs(x), linear(x))]
pub struct Conj;

#[forward]
impl Conj {
    fn compose(x: Node) -> Result<Node> {
        ensure!(x.dtype().has_gradient(), Type, "takes floats or complex numbers, not {}", x.dtype());
        Ok(if x.dtype().is_complex() { x.real().with_imag(-x.imag()) } else { x })
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([3]))]
    }
}

#[bprop("Conj", complex)]
fn conj(dout: Node) -> Grads {
    Grads { x: dout.conj() }
}
