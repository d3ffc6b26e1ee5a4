//! Conversion between dtypes.

use crate::prelude::*;

/// `x` in another dtype. A float becomes an integer by rounding toward zero, and anything nonzero becomes true.
///
/// A gradient flows only from a float to a float.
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

    fn samples() -> Vec<Sample> {
        [DType::F32, DType::F64].map(|dtype| Sample::new(Self { dtype }, Sample::floats([3]))).into()
    }
}

#[bprop("Cast")]
fn cast(x: Node, dout: Node) -> Grads {
    Grads { x: dout.cast(x.dtype()) }
}
