//! Layer normalisation.

use super::rows::Rows;
use super::standardized::{Standardized, require_shape};
use crate::batching::{Larger, behind};
use crate::prelude::*;

/// Standardises `x` over its last axes, then multiplies by `gamma` and adds `beta`.
///
/// `mean` and the biased `variance` keep those axes with extent 1. They are differentiable too.
#[primitive(
    inputs(x, gamma, beta),
    outputs(y, mean, variance),
    batch(stack(x), axes(begin_norm_axis, begin_params_axis), with = with_many_gains),
    methods(layer_norm(epsilon, begin_norm_axis = -1, begin_params_axis = -1))
)]
pub struct LayerNorm {
    /// The first of the axes that are standardised, or -1 for the last.
    #[default(1)]
    pub begin_norm_axis: i64,
    /// The first of the axes that `gamma` and `beta` have, or -1 for the last.
    #[default(1)]
    pub begin_params_axis: i64,
    /// What is added to the variance under the square root.
    #[default(1e-7)]
    pub epsilon: f64,
}

fn first_axis(shape: &Shape, axis: i64) -> Result<usize> {
    ensure!(axis >= -1, Value, "the first axis must be -1 or more, not {axis}");
    shape.axis(axis)
}

fn rows(shape: &Shape, begin_norm_axis: i64, epsilon: f64) -> Result<Rows> {
    Ok(Rows { length: shape[first_axis(shape, begin_norm_axis)?..].iter().product(), is_centered: true, epsilon })
}

fn standardized(x: Node, begin_norm_axis: i64, epsilon: f64) -> Result<Standardized> {
    Ok(Standardized::new(x, first_axis(&x.shape(), begin_norm_axis)?..x.rank(), true, epsilon))
}

/// `x` with extent 1 on the axes from `first` on.
pub(super) fn one_a_row(x: &Abstract, first: usize) -> Abstract {
    x.with_shape((0..x.rank()).map(|axis| if axis < first { x.shape()[axis] } else { 1 }).collect::<Shape>())
}

#[forward]
impl LayerNorm {
    fn infer(&self, x: &Abstract, gamma: &Abstract, beta: &Abstract) -> Result<(Abstract, Abstract, Abstract)> {
        let moment = one_a_row(x, first_axis(x.shape(), self.begin_norm_axis)?);
        require_shape("gamma", gamma, &x.shape()[first_axis(x.shape(), self.begin_params_axis)?..])?;
        require_shape("beta", beta, gamma.shape())?;
        Ok((x.clone(), moment.clone(), moment))
    }

    fn kernel<T: Real>(
        &self,
        x: In<T>,
        gamma: In<T>,
        beta: In<T>,
        mut y: Unfilled<T>,
        mut mean: Unfilled<T>,
        mut variance: Unfilled<T>,
    ) -> Result<()> {
        let rows = rows(x.shape(), self.begin_norm_axis, self.epsilon)?;
        rows.forward(&x, [&gamma, &beta], &mut y, [&mut mean, &mut variance]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample = |begin_norm_axis, begin_params_axis, shape: &[usize]| {
            let inputs = (Sample::floats([1, 2, 3]), Sample::floats(shape), Sample::floats(shape));
            Sample::new(Self { begin_norm_axis, begin_params_axis, epsilon: 0.1 }, inputs)
        };
        vec![sample(1, -1, &[3]), sample(-1, 1, &[2, 3])]
    }
}

/// The stack of `x`, standardised, and its two moments. The gain of ones has the shape of `gamma`.
fn plain_layer_norm(x: &Batched, gamma: &Batched, begin_norm_axis: i64, epsilon: f64) -> (Tensor, Tensor, Tensor) {
    let (stack, shape) = (x.stacked(), gamma.shape());
    let begin_params_axis = (1 + x.shape().len() - shape.len()) as i64;
    let [ones, zeros] = [1.0, 0.0].map(|value| Tensor::full(stack.dtype(), &shape, value));
    LayerNorm { begin_norm_axis: behind(begin_norm_axis), begin_params_axis, epsilon }.call((stack, ones, zeros))
}

fn with_many_gains(primitive: &LayerNorm, inputs: &[Batched]) -> Larger {
    let [x, gamma, beta] = inputs else { return None };
    gamma.shared().and(beta.shared()).is_none().then(|| {
        let (unit, mean, variance) = plain_layer_norm(x, gamma, primitive.begin_norm_axis, primitive.epsilon);
        vec![unit * gamma.aligned(x.shape().len()) + beta.aligned(x.shape().len()), mean, variance]
    })
}

#[bprop("LayerNorm")]
fn layer_norm(x: Node, gamma: Node, begin_norm_axis: i64, epsilon: f64, dout: (Node, Node, Node)) -> Result<Grads> {
    let (dx, gamma, beta) = LayerNormGrad { begin_norm_axis, epsilon }.call((x, dout.0, gamma));
    Ok(Grads { x: dx + standardized(x, begin_norm_axis, epsilon)?.through_variance(dout.1, dout.2), gamma, beta })
}

/// The gradients that [`LayerNorm`] sends to its inputs when `dy` is that of `y`. It works out the moments of `x` anew.
#[primitive(inputs(x, dy, gamma), outputs(dx, dgamma, dbeta), linear(dy), batch(with = gradients_of_each), methods())]
pub struct LayerNormGrad {
    /// The first of the axes that are standardised, or -1 for the last.
    #[default(1)]
    pub begin_norm_axis: i64,
    /// What is added to the variance under the square root.
    #[default(1e-7)]
    pub epsilon: f64,
}

/// Refuses operands of a backward pass that do not fit `x`, and gives the first axis that `gamma` has.
pub(super) fn require_row_operands(x: &Abstract, dy: &Abstract, gamma: &Abstract) -> Result<usize> {
    let first = x.rank().saturating_sub(gamma.rank());
    require_shape("dy", dy, x.shape())?;
    require_shape("gamma", gamma, &x.shape()[first..]).map(|()| first)
}

#[forward]
impl LayerNormGrad {
    fn infer(&self, x: &Abstract, dy: &Abstract, gamma: &Abstract) -> Result<(Abstract, Abstract, Abstract)> {
        first_axis(x.shape(), self.begin_norm_axis)?;
        require_row_operands(x, dy, gamma).map(|_| (x.clone(), gamma.clone(), gamma.clone()))
    }

    fn kernel<T: Real>(
        &self,
        x: In<T>,
        dy: In<T>,
        gamma: In<T>,
        mut dx: Unfilled<T>,
        mut dgamma: Unfilled<T>,
        mut dbeta: Unfilled<T>,
    ) -> Result<()> {
        let rows = rows(x.shape(), self.begin_norm_axis, self.epsilon)?;
        rows.backward(&x, &dy, &gamma, &mut dx, [&mut dgamma, &mut dbeta]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), (Sample::floats([2, 3]), Sample::floats([2, 3]), Sample::floats([3])))]
    }
}

/// For each example, the sum of `terms` over the axes that `gamma` lacks.
pub(super) fn sum_for_gains(terms: Tensor, x: &Batched, gamma: &Batched) -> Tensor {
    let (shape, gains) = (x.shape(), gamma.shape());
    terms.reshape([x.count(), shape[..shape.len() - gains.len()].iter().product(), gains.size()]).sum_over(1)
}

fn gradients_of_each(&LayerNormGrad { begin_norm_axis, epsilon }: &LayerNormGrad, inputs: &[Batched]) -> Larger {
    let [x, dy, gamma] = inputs else { return None };
    let (dy, gains) = (dy.stacked(), gamma.aligned(x.shape().len()));
    let (scaled, ones) = (&dy * gains, Tensor::ones(dy.dtype(), gamma.shape()));
    let dx = LayerNormGrad { begin_norm_axis: behind(begin_norm_axis), epsilon }.call((x.stacked(), scaled, ones)).0;
    let unit = (!gamma.shape().is_empty()).then(|| plain_layer_norm(x, gamma, begin_norm_axis, epsilon).0)?;
    Some(vec![dx, sum_for_gains(&dy * unit, x, gamma), sum_for_gains(dy, x, gamma)])
}

#[bprop("LayerNormGrad")]
fn layer_norm_grad(
    primitive: LayerNormGrad,
    x: Node,
    dy: Node,
    gamma: Node,
    dout: (Node, Node, Node),
) -> Result<Grads> {
    let second = standardized(x, primitive.begin_norm_axis, primitive.epsilon)?.second_order(dy, gamma, dout.into());
    Ok(Grads { x: second.x, dy: second.dy, gamma: second.scale.sum_to(gamma.shape()) })
}
