//! Products, and their counterparts for bools.

use super::axes::{Axes, reduction_samples};
use super::loops::fold_axes;
use crate::prelude::*;

/// The product of floats or integers over some axes, in the dtype of `x`. The product of no elements is 1.
///
/// Its derivatives never divide, so they are exact to every order where `x` holds zeros.
#[primitive(inputs(x), methods(prod(), prod_over(axis), prod_keeping(axis, keep_dims = true)))]
pub struct ReduceProd {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceProd {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        fold_axes(&x, &self.axis, &mut y, T::ONE, T::times)
    }

    fn samples() -> Vec<Sample> {
        let with_zeros = Tensor::from_vec([3, 3], vec![0.0, 1.5, -2.0, 0.0, 0.5, 0.0, 1.25, -0.75, 2.0]);
        let mut samples = reduction_samples(|axis, keep_dims| Self { axis, keep_dims });
        samples.push(Sample::new(Self { axis: vec![1], keep_dims: false }, with_zeros));
        samples
    }
}

#[bprop("ReduceProd")]
fn reduce_prod(x: Node, axis: &[i64], dout: Node) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), axis)?;
    Ok(Grads { x: times_others(axes.kept(dout), x, axes.positions()) })
}

/// `factor` times, for each element of `x`, the product of the other elements along `axes`.
fn times_others(factor: Node, x: Node, axes: &[usize]) -> Node {
    let Some((&axis, rest)) = axes.split_first() else { return factor };
    let before = |reverse| CumProd { axis: axis as i64, exclusive: true, reverse }.call(x);
    times_others(factor, x.prod_keeping(axis), rest) * before(false) * before(true)
}

/// Whether every bool is true over some axes, as it is over no elements.
#[primitive(inputs(x), no_grad(x), methods(all(), all_over(axis)))]
pub struct ReduceAll {
    /// Distinct axes, which may be negative. An empty list means all, and so does none.
    #[default(None)]
    pub axis: Option<Vec<i64>>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceAll {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), self.axis.as_deref().unwrap_or_default())?.result(self.keep_dims)))
    }

    fn kernel(&self, x: In<bool>, mut y: Unfilled<bool>) -> Result<()> {
        fold_axes(&x, self.axis.as_deref().unwrap_or_default(), &mut y, true, |a, b| a & b)
    }
}

/// Whether some bool is true over some axes, which none is over no elements.
#[primitive(inputs(x), no_grad(x), methods(any(), any_over(axis)))]
pub struct ReduceAny {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each reduced axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ReduceAny {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(Axes::new(x.shape(), &self.axis)?.result(self.keep_dims)))
    }

    fn kernel(&self, x: In<bool>, mut y: Unfilled<bool>) -> Result<()> {
        fold_axes(&x, &self.axis, &mut y, false, |a, b| a | b)
    }
}
