//! The same elements under another shape.

use crate::util::CollectCold;
use crate::{Node, Operand, Result, Sample, Shape, View, bprop, ensure, error, forward, primitive};

/// The elements of `x`, in row-major order, under a new shape.
#[primitive(inputs(x), linear(x))]
pub struct Reshape {
    /// The new shape. One entry may be -1, and is inferred.
    pub shape: Vec<i64>,
}

#[forward]
impl Reshape {
    fn view(&self, x: View) -> Result<View> {
        let (wanted, size) = (&self.shape, x.shape().size());
        let given: Shape = wanted.iter().filter_map(|&extent| usize::try_from(extent).ok()).collect_cold();
        let open = wanted.iter().position(|&extent| extent == -1);
        let is_valid = given.len() + usize::from(open.is_some()) == wanted.len();
        let divides = open.is_none() || (given.size() > 0 && size.is_multiple_of(given.size()));
        ensure!(is_valid && divides, Value, "cannot reshape {:?} to {wanted:?}", x.shape());
        x.reshape(open.map_or(given.clone(), |axis| given.inserting(axis, size / given.size())))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![3, -1] }, Sample::floats([2, 3]))]
    }
}

#[bprop("Reshape", complex)]
fn reshape(x: Node, dout: Node) -> Grads {
    Grads { x: dout.reshape(x.shape()) }
}

/// Stretches `x` to a shape, with the last axes aligned.
#[primitive(inputs(x), linear(x), broadcasts)]
pub struct BroadcastTo {
    /// The new shape. An entry of -1 keeps the extent that `x` has there.
    pub shape: Vec<i64>,
}

#[forward]
impl BroadcastTo {
    fn view(&self, x: View) -> Result<View> {
        let extent = |(axis, &wanted): (usize, &i64)| match wanted {
            -1 => (axis + x.shape().len()).checked_sub(self.shape.len()).map(|own| x.shape()[own]),
            _ => usize::try_from(wanted).ok(),
        };
        let shape: Option<Shape> = self.shape.iter().enumerate().map(extent).collect_cold();
        x.broadcast(shape.ok_or_else(|| error!(Value, "cannot broadcast {:?} to {:?}", x.shape(), self.shape))?)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![2, -1, 3] }, Sample::floats([2, 1]))]
    }
}

#[bprop("BroadcastTo", complex)]
fn broadcast_to(dout: Node) -> Grads {
    Grads { x: dout }
}
