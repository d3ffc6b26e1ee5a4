//! Moving frequency 0 to the middle of a spectrum, and back.

use crate::prelude::*;

/// Rolls each axis by half of its extent, in the direction of `sign`.
fn rolled(x: Node, dim: Option<&[i64]>, sign: i64) -> Result<Node> {
    let (shape, all) = (x.shape(), (0..x.rank() as i64).collect::<Vec<_>>());
    let dims = dim.unwrap_or(&all);
    let shifts = shape.axes(dims)?.into_iter().map(|axis| sign * (shape[axis] / 2) as i64).collect();
    Ok(Roll { shifts, dims: Some(dims.into()) }.call(x))
}

/// Rolls `x`, of any dtype, by half of each extent towards higher positions, which moves frequency 0 to the middle.
#[primitive(inputs(x), linear(x), methods(fftshift(), fftshift_over(dim)))]
pub struct FFTShift {
    /// Distinct axes, which may be negative. By default they are all.
    #[default(None)]
    pub dim: Option<Vec<i64>>,
}

#[forward]
impl FFTShift {
    fn compose(&self, x: Node) -> Result<Node> {
        rolled(x, self.dim.as_deref(), 1)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), Sample::floats([2, 3]))]
    }
}

#[bprop("FFTShift", complex)]
fn fft_shift(dim: Option<Vec<i64>>, dout: Node) -> Grads {
    Grads { x: IFFTShift { dim }.call(dout) }
}

/// Undoes `FFTShift`, also for an odd extent.
#[primitive(inputs(x), linear(x), methods(ifftshift(), ifftshift_over(dim)))]
pub struct IFFTShift {
    /// The axes, as for `FFTShift`.
    #[default(None)]
    pub dim: Option<Vec<i64>>,
}

#[forward]
impl IFFTShift {
    fn compose(&self, x: Node) -> Result<Node> {
        rolled(x, self.dim.as_deref(), -1)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dim: Some(vec![-1]) }, Sample::floats([2, 3]))]
    }
}

#[bprop("IFFTShift", complex)]
fn ifft_shift(dim: Option<Vec<i64>>, dout: Node) -> Grads {
    Grads { x: FFTShift { dim }.call(dout) }
}
