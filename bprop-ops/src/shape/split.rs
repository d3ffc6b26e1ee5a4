//! Cutting a tensor into equal parts, and stacking equal parts.

use super::axes::new_axis;
use crate::prelude::*;

/// An empty or broadcast tensor takes no memory, but each of its parts does.
const MOST_PARTS: usize = 1 << 20;

/// Makes a view or a description for each of `count` outputs.
pub(crate) fn parts<P>(count: usize, part: impl FnMut(usize) -> Result<P>) -> Result<Vec<P>> {
    ensure!(count <= MOST_PARTS, Value, "{count} outputs exceed the limit of {MOST_PARTS}");
    (0..count).map(part).collect()
}

/// Cuts `x` along an axis into parts of equal extent, without a copy.
#[primitive(inputs(x), outputs(ys..), linear(x), methods(split(axis, output_num)))]
pub struct Split {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
    /// The number of parts. It must divide the extent of the axis.
    #[default(1)]
    pub output_num: usize,
}

#[forward]
impl Split {
    fn view(&self, x: View) -> Result<Vec<View>> {
        let (axis, count) = (x.shape().axis(self.axis)?, self.output_num);
        let divides = count > 0 && x.shape()[axis].is_multiple_of(count);
        ensure!(divides, Value, "cannot cut axis {axis} of shape {:?} into {count} equal parts", x.shape());
        let extent = x.shape()[axis] / count;
        parts(count, |part| x.slice(axis, part * extent, extent, 1))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: -1, output_num: 2 }, Sample::floats([2, 4]))]
    }
}

#[bprop("Split", complex)]
fn split(axis: i64, dout: Many<Node>) -> Grads {
    Grads { x: Concat { axis }.call(dout) }
}

/// Joins one or more tensors of the same shape along a new axis.
#[primitive(inputs(xs..), linear(xs))]
pub struct Stack {
    /// The position of the new axis in the result. A negative one counts from the result's end.
    #[default(0)]
    pub axis: i64,
}

#[forward]
impl Stack {
    fn validate(&self, xs: &[Abstract]) -> Result<()> {
        let first = xs.first().ok_or_else(|| error!(Value, "needs at least one tensor"))?;
        for x in xs {
            ensure!(x.dtype() == first.dtype(), Type, "cannot stack {first} and {x}; their dtypes must be the same");
            ensure!(x.shape() == first.shape(), Value, "cannot stack {first} and {x}; their shapes must be the same");
        }
        new_axis(first.shape(), self.axis).map(drop)
    }

    fn compose(&self, xs: Vec<Node>) -> Node {
        Concat { axis: self.axis }.call(xs.iter().map(|x| x.expand_dims(self.axis)).collect::<Vec<_>>())
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, [[3]; 4].map(Sample::floats)))
    }
}

#[bprop("Stack", complex)]
fn stack(xs: Vec<Node>, axis: i64, dout: Node) -> Grads {
    Grads { xs: Unstack { axis, num: Some(xs.len()) }.call(dout).into() }
}

/// The slices of `x` along an axis, each without that axis and without a copy.
#[primitive(inputs(x), outputs(ys..), linear(x), methods(unstack(axis)))]
pub struct Unstack {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
    /// If given, the extent that the axis must have.
    #[default(None)]
    pub num: Option<usize>,
}

#[forward]
impl Unstack {
    fn view(&self, x: View) -> Result<Vec<View>> {
        let axis = x.shape().axis(self.axis)?;
        let (extent, num) = (x.shape()[axis], self.num.unwrap_or(x.shape()[axis]));
        ensure!(num == extent, Value, "`num` is {num}, but axis {axis} of shape {:?} has extent {extent}", x.shape());
        parts(extent, |position| x.index(axis, position))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: 1, num: None }, Sample::floats([2, 3]))]
    }
}

#[bprop("Unstack", complex)]
fn unstack(x: Node, axis: i64, dout: Many<Node>) -> Grads {
    Grads { x: if dout.is_empty() { x.out_zeros() } else { Stack { axis }.call(dout) } }
}
