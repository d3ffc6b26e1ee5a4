//! Norms, and the soft maximum.

use super::axes::{Axes, reduction_samples, require_floats};
use super::magnitude::{InUnits, Magnitude};
use crate::binary::lead;
use crate::prelude::*;

/// `log(sum(exp(x)))` of floats over some axes, without overflow. It is -inf over no elements.
///
/// An element of -inf gets a gradient of 0, also when all are -inf. Elements of +inf share the gradient evenly.
#[primitive(inputs(x), methods(logsumexp(dim)))]
pub struct LogSumExp {
    /// One or more distinct axes, which may be negative.
    pub dim: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keepdim: bool,
}

#[forward]
impl LogSumExp {
    fn validate(&self, x: &Abstract) -> Result<()> {
        require_floats_and_axes(x, &self.dim)
    }

    fn compose(&self, x: Node) -> Result<Node> {
        let axes = Axes::new(&x.shape(), &self.dim)?;
        let largest = if axes.count() == 0 { x.scalar_like(0.0) } else { x.max_keeping(&self.dim) };
        let shift = largest.is_finite().select(largest, 0.0);
        // The 1 of the largest element stays out of the sum, in which it would swamp a small rest.
        let is_largest = x.equal(shift);
        let rest = is_largest.select(0.0, (x - shift).exp()).sum_keeping(&self.dim);
        let result = (rest + (is_largest.cast(x.dtype()).sum_keeping(&self.dim) - 1.0)).log1p();
        Ok((result + shift).reshape(axes.result(self.keepdim)))
    }

    fn samples() -> Vec<Sample> {
        let mut samples = reduction_samples(|dim, keepdim| Self { dim, keepdim });
        samples.push(Sample::new(Self::new([0]), Tensor::from([800.0, 801.5])));
        samples
    }
}

#[bprop("LogSumExp")]
fn log_sum_exp(x: Node, dim: &[i64], out: Node, dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), dim)?;
    // Far from 0, `out` is rounded too coarsely for these to total 1.
    let powers = lead(x, axes.kept(out).stop_gradient()).exp();
    Ok(Grads { x: axes.kept(dout).div_no_nan(powers.sum_keeping(dim)) * powers })
}

/// The `p`-norm of floats over some axes, or `epsilon` if that is larger.
///
/// The gradient is 0 at an element that is 0, where the norm is below `epsilon`, and for `p = 0`.
#[primitive(inputs(x), methods(norm(axis), lp_norm(axis, p)))]
pub struct LpNorm {
    /// One or more distinct axes, which may be negative.
    pub axis: Vec<i64>,
    /// The order of the norm. With 0 it counts the elements that are not 0.
    #[default(2)]
    pub p: usize,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
    /// The least result.
    #[default(1e-12)]
    pub epsilon: f64,
}

impl LpNorm {
    /// `x` and its norm before `epsilon` bounds it, both in a unit that keeps the powers in range, and that unit.
    fn measured(&self, x: Node) -> [Node; 3] {
        let (axis, p) = (&self.axis, self.p as f64);
        let (x, unit) = if self.p < 2 {
            (x, x.scalar_like(1.0))
        } else {
            let unit: Node = Magnitude { axis: axis.clone(), least: 0.0, rounded: self.p == 2 }.call(x);
            (InUnits.call((x, unit)), unit)
        };
        // The root never sees 0, where its slope is infinite.
        let root =
            |sum: Node, of: &dyn Fn(Node) -> Node| sum.equal(0.0).select(0.0, of(sum.equal(0.0).select(1.0, sum)));
        let norm = match self.p {
            0 => x.not_equal(0.0).cast(x.dtype()).sum_keeping(axis),
            1 => x.abs().sum_keeping(axis),
            2 => root(x.square().sum_keeping(axis), &|sum| sum.sqrt()),
            _ => root(x.abs().pow(p).sum_keeping(axis), &|sum| sum.pow(p.recip())),
        };
        [x, norm, unit]
    }
}

#[forward]
impl LpNorm {
    fn validate(&self, x: &Abstract) -> Result<()> {
        require_floats_and_axes(x, &self.axis)
    }

    fn compose(&self, x: Node) -> Result<Node> {
        let [_, norm, unit] = self.measured(x);
        Ok((norm * unit).maximum(self.epsilon).reshape(Axes::new(&x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn samples() -> Vec<Sample> {
        let sample = |(p, epsilon)| Sample::new(Self { p, epsilon, ..Self::new(-1) }, Sample::floats([2, 3]));
        [(0, 0.0), (1, 0.0), (2, 0.0), (3, 0.0), (2, 9.0)].sampled(sample)
    }
}

#[bprop("LpNorm")]
fn lp_norm(primitive: LpNorm, x: Node, dout: Node) -> Result<Grads> {
    let (axes, [x, norm, unit]) = (Axes::new(&x.shape(), &primitive.axis)?, primitive.measured(x));
    let dout = (norm * unit).less(primitive.epsilon).select(0.0, axes.kept(dout));
    Ok(Grads { x: norm_gradient(x, primitive.p as f64, norm, dout) })
}

/// `dout * sign(x) * (|x| / norm)^(p - 1)`, the gradient of a finite `p`-norm. It is 0 where `x` is 0.
pub(crate) fn norm_gradient(x: Node, p: f64, norm: Node, dout: Node) -> Node {
    match p {
        0.0 => x.out_zeros(),
        1.0 => dout * x.sign(),
        2.0 => dout.div_no_nan(norm) * x,
        // The sign is 0 wherever the power could be infinite.
        _ => dout * x.sign() * x.equal(0.0).select(1.0, x.abs().div_no_nan(norm)).pow(p - 1.0),
    }
}

/// `x / sqrt(max(sum(x²), epsilon))` for floats, with the sum along one axis.
///
/// Where the sum is below `epsilon`, the divisor is a constant.
#[primitive(inputs(x), methods(l2_normalize(axis)))]
pub struct L2Normalize {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
    /// The least sum of squares.
    #[default(1e-4)]
    pub epsilon: f64,
}

impl L2Normalize {
    /// `x` and `epsilon` in a unit that keeps the squares in range, and that unit.
    fn measured(&self, x: Node) -> [Node; 3] {
        let unit = Magnitude::for_squares(x, &[self.axis], self.epsilon);
        [InUnits.call((x, unit)), self.epsilon / unit / unit, unit]
    }
}

#[forward]
impl L2Normalize {
    fn validate(&self, x: &Abstract) -> Result<()> {
        require_floats_and_axes(x, &[self.axis])
    }

    fn compose(&self, x: Node) -> Node {
        let [x, epsilon, _] = self.measured(x);
        x * x.square().sum_keeping(self.axis).maximum(epsilon).rsqrt()
    }

    fn samples() -> Vec<Sample> {
        [(0, 1e-4), (-1, 20.0)].sampled(|(axis, epsilon)| Sample::new(Self { axis, epsilon }, Sample::floats([2, 3])))
    }
}

#[bprop("L2Normalize")]
fn l2_normalize(primitive: L2Normalize, x: Node, axis: i64, dout: Node) -> Grads {
    let [x, epsilon, unit] = primitive.measured(x);
    let squares = x.square().sum_keeping(axis);
    let (is_bounded, along) = (squares.less(epsilon), (dout * x).sum_keeping(axis).div_no_nan(squares));
    Grads { x: (dout - x * is_bounded.select(0.0, along)) * (is_bounded.select(epsilon, squares).rsqrt() / unit) }
}

fn require_floats_and_axes(x: &Abstract, axes: &[i64]) -> Result<()> {
    ensure!(!axes.is_empty(), Value, "needs at least one axis to reduce");
    x.shape().axes(axes)?;
    require_floats(x)
}
