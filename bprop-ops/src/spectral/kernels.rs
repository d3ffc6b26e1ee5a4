//! The three transforms that the others are made of. The rule of each is one of them again.

use bprop::num_complex::Complex;

use super::signal::{along_last, table};
use crate::complex::complex_sample;
use crate::compute::fourier::{Precision, of_real, to_real, transform};
use crate::prelude::*;

/// `scale` times the sum of `FFTN` or `IFFTN` of a complex `x`: the kernel of the complex transforms.
#[primitive(inputs(x), linear(x), batch(stack(x), axes(axes)), methods())]
pub(super) struct Fourier {
    /// One or more distinct axes, which may be negative.
    pub(super) axes: Vec<i64>,
    /// Whether the exponent is positive.
    pub(super) inverse: bool,
    /// The factor.
    pub(super) scale: f64,
}

#[forward]
impl Fourier {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        ensure!(!x.shape().axes(&self.axes)?.is_empty(), Value, "needs at least one axis");
        Ok(x.clone())
    }

    fn kernel<T: Real + Precision>(&self, x: In<Complex<T>>, mut y: Unfilled<Complex<T>>) -> Result<()> {
        transform((&x, &mut y), (x.shape(), &x.shape().axes(&self.axes)?), self.inverse, self.scale)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axes: vec![0, -1], inverse: true, scale: 0.5 }, complex_sample(&[3, 1, 2]))]
    }
}

#[bprop("Fourier", complex)]
fn fourier(primitive: Fourier, dout: Node) -> Grads {
    Grads { x: Fourier { inverse: !primitive.inverse, ..primitive }.call(dout) }
}

/// `scale` times the `RFFT` along the last axis: the kernel of the transforms of real signals.
#[primitive(inputs(x), linear(x), batch(stack(x)), methods())]
pub(super) struct RealFourier {
    /// The factor.
    pub(super) scale: f64,
}

#[forward]
impl RealFourier {
    fn infer(x: &Abstract) -> Result<Abstract> {
        let last = x.shape().axis(-1)?;
        ensure!(x.shape()[last] > 0, Value, "the last axis of {x} is empty");
        Ok(Abstract::new(x.dtype().complex().unwrap_or(x.dtype()), x.shape().with(last, x.shape()[last] / 2 + 1)))
    }

    fn kernel<T: Real + Precision>(&self, x: In<T>, mut y: Unfilled<Complex<T>>) -> Result<()> {
        if x.is_empty() { Ok(()) } else { of_real(&x, &mut y, x.shape()[x.shape().len() - 1], self.scale) }
    }

    fn samples() -> Vec<Sample> {
        [4, 3].sampled(|n| Sample::new(Self { scale: 0.5 }, Sample::floats([2, n])))
    }
}

#[bprop("RealFourier", complex)]
fn real_fourier(x: Node, scale: f64, dout: Node) -> Result<Grads> {
    let n = along_last(x);
    Ok(Grads { x: HermitianFourier { n, scale }.call(weighted(dout, n, 0.5)?) })
}

/// `scale` times the sum of `IRFFT` along the last axis of a complex `x`: the kernel of the transforms to real signals.
#[primitive(inputs(x), linear(x), batch(stack(x)), methods())]
pub(super) struct HermitianFourier {
    /// The length of the signal. `x` has `n / 2 + 1` entries.
    pub(super) n: usize,
    /// The factor.
    pub(super) scale: f64,
}

#[forward]
impl HermitianFourier {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        let (last, n) = (x.shape().axis(-1)?, self.n);
        ensure!(n > 0 && x.shape()[last] == n / 2 + 1, Value, "{x} is not half of a spectrum of length {n}");
        Ok(Abstract::new(x.dtype().part(), x.shape().with(last, n)))
    }

    fn kernel<T: Real + Precision>(&self, x: In<Complex<T>>, mut y: Unfilled<T>) -> Result<()> {
        if x.is_empty() { Ok(()) } else { to_real(&x, &mut y, self.n, self.scale) }
    }

    fn samples() -> Vec<Sample> {
        [4, 5].sampled(|n| Sample::new(Self { n, scale: 0.5 }, complex_sample(&[2, 3])))
    }
}

#[bprop("HermitianFourier", complex)]
fn hermitian_fourier(n: usize, scale: f64, dout: Node) -> Result<Grads> {
    Ok(Grads { x: weighted(RealFourier { scale }.call(dout), n, 2.0)? })
}

/// Half of a spectrum of length `n`, with a `factor` on each entry that also stands for its conjugate.
fn weighted(half: Node, n: usize, factor: f64) -> Result<Node> {
    let weights = table(half, n / 2 + 1, &|k| if k == 0 || 2 * k == n { 1.0 } else { factor })?;
    Ok((half.real() * weights).with_imag(half.imag() * weights))
}
