//! Conversion between dtypes.

use crate::prelude::*;

/// `x` in another dtype. A float becomes an integer by rounding toward zero, and anything nonzero becomes true.
///
/// A 16-bit float is the nearest one, and an integer wraps around. A complex number can only become another. A gradient
/// flows only between floats and complex numbers.
#[primitive(inputs(x), linear(x))]
pub struct Cast {
    /// The dtype of the result.
    pub dtype: DType,
}

#[forward]
impl Cast {
    fn output_dtype(&self) -> DType {
        self.dtype
    }

    fn element<T: Element, U: Element>(x: T) -> U {
        x.cast()
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        let (from, part) = (x.dtype(), self.dtype.part());
        ensure!(
            self.dtype.is_complex(),
            Type,
            "a cast of {from} to {part} would lose the imaginary part; take `real` or `abs` first"
        );
        Ok(if from.is_complex() {
            x.real().cast(part).with_imag(x.imag().cast(part))
        } else {
            x.cast(part).with_imag(0.0)
        })
    }

    fn samples() -> Vec<Sample> {
        [DType::F32, DType::F64].sampled(|dtype| Sample::new(Self { dtype }, Sample::floats([3])))
    }
}

#[bprop("Cast", complex)]
fn cast(x: Node, dout: Node) -> Grads {
    Grads { x: if dout.dtype().is_complex() && !x.dtype().is_complex() { dout.real() } else { dout }.cast(x.dtype()) }
}
