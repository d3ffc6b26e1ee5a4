//! The mean and the standard deviation.

use super::axes::{Axes, reduction_samples, require_floats};
use crate::prelude::*;

/// The mean of floats over some axes. The mean of no elements is NaN, and its derivative 0.
#[primitive(inputs(x), linear(x), methods(mean(), mean_over(axis), mean_keeping(axis, keep_dims = true)))]
pub struct ReduceMean {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceMean {
    fn validate(x: &Abstract) -> Result<()> {
        require_floats(x)
    }

    fn compose(&self, x: Node) -> Result<Node> {
        let count = Axes::new(&x.shape(), &self.axis)?.count() as f64;
        let sum: Node = ReduceSum { axis: self.axis.clone(), keep_dims: self.keep_dims, skip_mode: false }.call(x);
        Ok(sum / count)
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, keep_dims })
    }
}

#[bprop("ReduceMean")]
fn reduce_mean(x: Node, axis: &[i64], dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), axis)?;
    Ok(Grads { x: axes.kept(dout / sharers(&axes)).broadcast_to(x.shape()) })
}

/// The standard deviation and the mean of floats over some axes. No gradient flows through a deviation of 0.
#[primitive(inputs(x), outputs(std, mean), methods(std_mean(), std_mean_over(axis)))]
pub struct ReduceStd {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether the sum of squares is divided by one less than the number of elements.
    #[default(true)]
    pub unbiased: bool,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceStd {
    fn validate(x: &Abstract) -> Result<()> {
        require_floats(x)
    }

    fn compose(&self, x: Node) -> Result<(Node, Node)> {
        let axes = Axes::new(&x.shape(), &self.axis)?;
        // The second pass removes the rounding error of the first, so that equal elements deviate by exactly 0.
        let rough = x.mean_keeping(&self.axis);
        let mean = rough.is_finite().select(rough + (x - rough).mean_keeping(&self.axis), rough);
        let variance = (x - mean).square().sum_keeping(&self.axis) / degrees_of_freedom(&axes, self.unbiased);
        let shape = axes.result(self.keep_dims);
        Ok((variance.sqrt().reshape(&shape), mean.reshape(&shape)))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, unbiased: !keep_dims, keep_dims })
    }
}

#[bprop("ReduceStd")]
fn reduce_std(x: Node, axis: &[i64], unbiased: bool, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let (axes, (std, mean), (dstd, dmean)) = (Axes::new(&x.shape(), axis)?, out, dout);
    let slope = axes.kept(dstd.div_no_nan(std * degrees_of_freedom(&axes, unbiased)));
    Ok(Grads { x: slope * (x - axes.kept(mean)) + axes.kept(dmean / sharers(&axes)).broadcast_to(x.shape()) })
}

fn degrees_of_freedom(axes: &Axes, unbiased: bool) -> f64 {
    axes.count().saturating_sub(unbiased.into()) as f64
}

/// How many elements share the gradient of a mean. With none, 0 would make the forward derivative 0 / 0.
fn sharers(axes: &Axes) -> f64 {
    axes.count().max(1) as f64
}
