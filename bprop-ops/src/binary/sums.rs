//! Sums of several terms.

use crate::prelude::*;

/// The sum of one or more tensors of one shape and dtype, floats or integers. Nothing broadcasts.
#[primitive(inputs(xs..), outputs(out), linear(xs))]
pub struct AddN;

#[forward]
impl AddN {
    fn compose(xs: Vec<Node>) -> Result<Node> {
        let first = xs.first().ok_or_else(|| error!(Value, "needs at least one tensor"))?.meta()?;
        ensure!(first.dtype() != DType::Bool, Type, "takes floats or integers, not {first}");
        for x in &xs {
            let x = x.meta()?;
            ensure!(x.dtype() == first.dtype(), Type, "the dtypes of {first} and {x} differ");
            ensure!(x.shape() == first.shape(), Value, "the shapes of {first} and {x} differ");
        }
        Ok(xs[1..].iter().fold(xs[0], |sum, x| sum + x))
    }

    fn samples() -> Vec<Sample> {
        [1, 3].map(|count| Sample::new(Self, (0..count).map(|_| Sample::floats([2, 3])).collect::<Vec<_>>())).into()
    }
}

#[bprop("AddN")]
fn add_n(xs: &[Node], dout: Node) -> Grads {
    Grads { xs: vec![dout; xs.len()] }
}
