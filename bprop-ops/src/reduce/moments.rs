//! The mean, the variance and the standard deviation.

use bprop::kernel::Summation;

use super::Magnitude;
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
        Ok(divided_sum(x, &self.axis, self.keep_dims, Axes::new(&x.shape(), &self.axis)?.count() as f64))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, keep_dims })
    }
}

#[bprop("ReduceMean", complex)]
fn reduce_mean(x: Node, axis: &[i64], dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), axis)?;
    Ok(Grads { x: axes.kept(dout / sharers(&axes)).broadcast_to(x.shape()) })
}

/// A sum over `divisor`, which is finite even if the sum alone is not.
pub(crate) fn divided_sum(x: Node, axis: &[i64], keep_dims: bool, divisor: f64) -> Node {
    let sum = |x: Node, divisor| -> Node { DividedSum { axis: axis.into(), keep_dims, divisor }.call(x) };
    let plain = sum(x, divisor);
    if x.dtype() == DType::F32 {
        return plain;
    }
    // No wider type holds a sum of `f64`s, so a second one, in the same pass, is kept in range.
    let share = 1.0 / x.size().next_power_of_two() as f64;
    plain.is_finite().select(plain, sum(share * x, share * divisor))
}

/// The sum of floats over some axes, divided by a constant while it is still an `f64`.
#[primitive(inputs(x), linear(x), methods())]
struct DividedSum {
    /// Distinct axes, which may be negative. An empty list means all.
    axis: Vec<i64>,
    /// Whether each summed axis stays, with extent 1.
    keep_dims: bool,
    /// The constant.
    divisor: f64,
}

#[forward]
impl DividedSum {
    fn summation(&self, x: &Abstract) -> Result<Summation> {
        require_floats(x)?;
        let axes = Axes::new(x.shape(), &self.axis)?;
        Ok(Summation::new(axes.positions(), axes.result(self.keep_dims)).divided_by(self.divisor))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: vec![0, -1], keep_dims: false, divisor: 3.0 }, Sample::floats([2, 3, 2]))]
    }
}

#[bprop("DividedSum")]
fn divided_sum_gradient(x: Node, axis: &[i64], divisor: f64, dout: Node) -> Result<Grads> {
    Ok(Grads { x: Axes::new(&x.shape(), axis)?.kept(dout / divisor).broadcast_to(x.shape()) })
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
        let (spread, shape) = (Spread::of(x, &axes, self.unbiased.into()), axes.result(self.keep_dims));
        Ok(((spread.variance.sqrt() * spread.unit).reshape(&shape), spread.mean.reshape(&shape)))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axis, keep_dims| Self { axis, unbiased: !keep_dims, keep_dims })
    }
}

#[bprop("ReduceStd")]
fn reduce_std(x: Node, axis: &[i64], unbiased: bool, dout: (Node, Node)) -> Result<Grads> {
    let (axes, (dstd, dmean)) = (Axes::new(&x.shape(), axis)?, dout);
    let Spread { deviation, variance, .. } = Spread::of(x, &axes, unbiased.into());
    let rstd = variance.equal(0.0).select(f64::INFINITY, variance).rsqrt();
    let slope = deviation * (rstd / degrees_of_freedom(&axes, unbiased.into()));
    Ok(Grads { x: axes.kept(dstd) * slope + axes.kept(dmean / sharers(&axes)).broadcast_to(x.shape()) })
}

/// The sum of the squared distances of `n` floats from their mean, over `max(0, n - correction)`.
#[primitive(inputs(x))]
pub struct Var {
    /// Distinct axes, which may be negative. None, or an empty list, means all.
    #[default(None)]
    pub dim: Option<Vec<i64>>,
    /// 1 gives the unbiased estimate, and 0 the mean square.
    #[default(1)]
    pub correction: i64,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keepdim: bool,
}

#[forward]
impl Var {
    fn compose(&self, x: Node) -> Result<Node> {
        require_floats(&x.meta()?)?;
        let axes = Axes::new(&x.shape(), self.dim.as_deref().unwrap_or_default())?;
        let Spread { variance, unit, .. } = Spread::of(x, &axes, self.correction);
        Ok((variance * unit * unit).reshape(axes.result(self.keepdim)))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|dim, keepdim| Self { dim: Some(dim), correction: keepdim.into(), keepdim })
    }
}

#[bprop("Var")]
fn var(x: Node, dim: Option<Vec<i64>>, correction: i64, dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), &dim.unwrap_or_default())?;
    let (centered, divisor) = (x - x.mean_keeping(axes.positions()), degrees_of_freedom(&axes, correction));
    // The second mean is the rounding error of the first.
    Ok(Grads { x: axes.kept(dout * (2.0 / divisor)) * (centered - centered.mean_keeping(axes.positions())) })
}

/// The sum of floats over some axes, in which a NaN counts as 0 and gets a gradient of 0.
#[primitive(inputs(x))]
pub struct Nansum {
    /// Distinct axes, which may be negative. None, or an empty list, means all.
    #[default(None)]
    pub dim: Option<Vec<i64>>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keepdim: bool,
}

#[forward]
impl Nansum {
    fn compose(&self, x: Node) -> Result<Node> {
        require_floats(&x.meta()?)?;
        let (axis, keep_dims) = (self.dim.clone().unwrap_or_default(), self.keepdim);
        Ok(ReduceSum { axis, keep_dims, skip_mode: false }.call(x.is_nan().select(0.0, x)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { dim: Some(vec![0]), keepdim: false }, Sample::floats([3, 2]))]
    }
}

#[bprop("Nansum")]
fn nansum(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The mean, with the deviations and the variance in a unit that keeps them in range.
struct Spread {
    mean: Node,
    unit: Node,
    deviation: Node,
    variance: Node,
}

impl Spread {
    fn of(x: Node, axes: &Axes, correction: i64) -> Self {
        let axis: Vec<i64> = axes.positions().iter().map(|&axis| axis as i64).collect();
        let (rough, unit) = (x.mean_keeping(&axis), Magnitude::for_squares(x, &axis, 0.0));
        // The second pass removes the rounding error of the first, so that equal elements deviate by exactly 0.
        let centered = x / unit - rough / unit;
        let error = centered.sum_keeping(&axis) / sharers(axes);
        let deviation = centered - error;
        let variance = deviation.square().sum_keeping(&axis) / degrees_of_freedom(axes, correction);
        Self { mean: rough.is_finite().select(rough + error * unit, rough), unit, deviation, variance }
    }
}

fn degrees_of_freedom(axes: &Axes, correction: i64) -> f64 {
    (axes.count() as f64 - correction as f64).max(0.0)
}

/// How many elements share the gradient of a mean. With none, 0 would make the forward derivative 0 / 0.
fn sharers(axes: &Axes) -> f64 {
    axes.count().max(1) as f64
}
