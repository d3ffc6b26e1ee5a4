//! Norms, and the soft maximum.

use super::axes::{Axes, reduction_samples, require_floats};
use crate::prelude::*;

/// `log(sum(exp(x)))` of floats over some axes, without overflow. It is -inf over no elements.
///
/// An element of -inf gets a gradient of 0, also when all are -inf.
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
        let result: Node = Log.call((x - shift).exp().sum_keeping(&self.dim));
        Ok((result + shift).reshape(axes.result(self.keepdim)))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|dim, keepdim| Self { dim, keepdim })
    }
}

#[bprop("LogSumExp")]
fn log_sum_exp(x: Node, dim: &[i64], out: Node, dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), dim)?;
    let shift = out.equal(f64::NEG_INFINITY).select(0.0, out);
    Ok(Grads { x: axes.kept(dout) * (x - axes.kept(shift)).exp() })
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
    /// The norm before `epsilon` bounds it, with the reduced axes kept.
    fn unbounded(&self, x: Node) -> Node {
        let (axis, p) = (&self.axis, self.p as f64);
        match self.p {
            0 => x.not_equal(0.0).cast(x.dtype()).sum_keeping(axis),
            1 => x.abs().sum_keeping(axis),
            2 => x.square().sum_keeping(axis).sqrt(),
            _ => x.abs().pow(p).sum_keeping(axis).pow(p.recip()),
        }
    }
}

#[forward]
impl LpNorm {
    fn validate(&self, x: &Abstract) -> Result<()> {
        require_floats_and_axes(x, &self.axis)
    }

    fn compose(&self, x: Node) -> Result<Node> {
        Ok(self.unbounded(x).maximum(self.epsilon).reshape(Axes::new(&x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn samples() -> Vec<Sample> {
        let sample = |(p, epsilon)| Sample::new(Self { p, epsilon, ..Self::new(-1) }, Sample::floats([2, 3]));
        [(0, 0.0), (1, 0.0), (2, 0.0), (3, 0.0), (2, 9.0)].map(sample).into()
    }
}

#[bprop("LpNorm")]
fn lp_norm(primitive: LpNorm, x: Node, out: Node, dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), &primitive.axis)?;
    let dout = primitive.unbounded(x).less(primitive.epsilon).select(0.0, axes.kept(dout));
    Ok(Grads { x: norm_gradient(x, primitive.p as f64, axes.kept(out), dout) })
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

#[forward]
impl L2Normalize {
    fn validate(&self, x: &Abstract) -> Result<()> {
        require_floats_and_axes(x, &[self.axis])
    }

    fn compose(&self, x: Node) -> Node {
        x * x.square().sum_keeping(self.axis).maximum(self.epsilon).rsqrt()
    }

    fn samples() -> Vec<Sample> {
        [(0, 1e-4), (-1, 20.0)]
            .map(|(axis, epsilon)| Sample::new(Self { axis, epsilon }, Sample::floats([2, 3])))
            .into()
    }
}

#[bprop("L2Normalize")]
fn l2_normalize(x: Node, axis: i64, epsilon: f64, dout: Node) -> Grads {
    let squares = x.square().sum_keeping(axis);
    let (is_bounded, along) = (squares.less(epsilon), (dout * x).sum_keeping(axis).div_no_nan(squares));
    Grads { x: (dout - x * is_bounded.select(0.0, along)) * is_bounded.select(epsilon, squares).rsqrt() }
}

fn require_floats_and_axes(x: &Abstract, axes: &[i64]) -> Result<()> {
    ensure!(!axes.is_empty(), Value, "needs at least one axis to reduce");
    x.shape().axes(axes)?;
    require_floats(x)
}
