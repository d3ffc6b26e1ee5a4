//! Adding, removing, merging and stretching axes, without a copy.

use crate::prelude::*;

/// The position of a new axis, given as a position in the result that may count from its end.
pub(crate) fn new_axis(shape: &Shape, axis: i64) -> Result<usize> {
    let rank = shape.len() as i64 + 1;
    ensure!((-rank..rank).contains(&axis), Value, "a new axis {axis} is out of range for shape {shape:?}");
    Ok(axis.rem_euclid(rank) as usize)
}

/// `x` with a new axis of extent 1.
#[primitive(inputs(x), linear(x))]
pub struct ExpandDims {
    /// The position of the new axis in the result. A negative one counts from the result's end.
    pub axis: i64,
}

#[forward]
impl ExpandDims {
    fn view(&self, x: View) -> Result<View> {
        x.reshape(x.shape().inserting(new_axis(x.shape(), self.axis)?, 1))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: -2 }, Sample::floats([2, 3]))]
    }
}

#[bprop("ExpandDims", complex)]
fn expand_dims(x: Node, dout: Node) -> Grads {
    Grads { x: dout.reshape(x.shape()) }
}

/// `x` without some of its axes of extent 1.
#[primitive(inputs(x), linear(x), methods(squeeze(axis), squeeze_all()))]
pub struct Squeeze {
    /// The axes to drop, which may be negative; an empty list means all. One whose extent is not 1 stays.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
}

#[forward]
impl Squeeze {
    fn view(&self, x: View) -> Result<View> {
        let shape = x.shape();
        let named = self.axis.iter().map(|&axis| shape.axis(axis)).collect::<Result<Vec<_>>>()?;
        let stays = |axis: &usize| shape[*axis] != 1 || !(named.is_empty() || named.contains(axis));
        x.reshape((0..shape.len()).filter(stays).map(|axis| shape[axis]).collect::<Shape>())
    }

    fn samples() -> Vec<Sample> {
        [vec![], vec![-1, 1]].sampled(|axis| Sample::new(Self { axis }, Sample::floats([1, 3, 1])))
    }
}

#[bprop("Squeeze", complex)]
fn squeeze(x: Node, dout: Node) -> Grads {
    Grads { x: dout.reshape(x.shape()) }
}

/// `x` as a matrix with one row for each position of its first axis. A vector becomes a column.
#[primitive(inputs(x), linear(x))]
pub struct Flatten;

#[forward]
impl Flatten {
    fn view(x: View) -> Result<View> {
        ensure!(!x.shape().is_empty(), Value, "`x` must have rank 1 or more, not 0");
        let (_, rows, columns) = x.shape().around(0);
        x.reshape([rows, columns])
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 2, 2]))]
    }
}

#[bprop("Flatten", complex)]
fn flatten(x: Node, dout: Node) -> Grads {
    Grads { x: dout.reshape(x.shape()) }
}

/// Another name for `BroadcastTo`: stretches `x` to a shape, with the last axes aligned.
#[primitive(inputs(x), linear(x), broadcasts)]
pub struct Expand {
    /// The new shape. An entry of -1 keeps the extent that `x` has there.
    pub shape: Vec<i64>,
}

#[forward]
impl Expand {
    fn compose(&self, x: Node) -> Node {
        x.broadcast_to(&self.shape)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![2, 3, -1] }, Sample::floats([1, 2]))]
    }
}

#[bprop("Expand", native, fallback, complex)]
fn expand(dout: Node) -> Grads {
    Grads { x: dout }
}
