//! The largest and the smallest element.

use super::axes::{Axes, reduction_samples};
use super::loops::{End, Largest, Smallest, fold_axes};
use crate::prelude::*;

/// The largest of floats or integers over some axes, none of them empty. It is NaN if any element is.
///
/// Tied elements share the gradient evenly.
#[primitive(
    inputs(x),
    batch(stack(x), axes(axis)),
    methods(max(), max_over(axis), max_keeping(axis, keep_dims = true))
)]
pub struct ReduceMax {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceMax {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_extreme(x, &self.axis, self.keep_dims)
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        fold_axes(&x, &self.axis, &mut y, T::ZERO, Largest::pick)
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, keep_dims })
    }
}

#[bprop("ReduceMax")]
fn reduce_max(x: Node, axis: &[i64], out: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: shared_among_ties(x, axis, out, dout)? })
}

/// The smallest of floats or integers over some axes, none of them empty. It is NaN if any element is.
///
/// Tied elements share the gradient evenly.
#[primitive(
    inputs(x),
    batch(stack(x), axes(axis)),
    methods(min(), min_over(axis), min_keeping(axis, keep_dims = true))
)]
pub struct ReduceMin {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceMin {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        infer_extreme(x, &self.axis, self.keep_dims)
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        fold_axes(&x, &self.axis, &mut y, T::ZERO, Smallest::pick)
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, keep_dims })
    }
}

#[bprop("ReduceMin")]
fn reduce_min(x: Node, axis: &[i64], out: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: shared_among_ties(x, axis, out, dout)? })
}

pub(super) fn infer_extreme(x: &Abstract, axis: &[i64], keep_dims: bool) -> Result<Abstract> {
    let axes = Axes::new(x.shape(), axis)?;
    ensure!(axes.count() > 0, Value, "cannot reduce an empty axis of {x}");
    Ok(x.with_shape(axes.result(keep_dims)))
}

/// Divides `dout` among the elements of `x` that are the extreme `out`.
pub(crate) fn shared_among_ties(x: Node, axis: &[i64], out: Node, dout: Node) -> Result<Node> {
    let axes = Axes::new(&x.shape(), axis)?;
    let is_extreme = x.equal(axes.kept(out)).logical_or(x.is_nan());
    Ok(is_extreme.select(axes.kept(dout) / is_extreme.cast(x.dtype()).sum_keeping(axis), 0.0))
}
