//! Normalisation by the root mean square.

use super::layer::{one_a_row, require_row_operands, sum_for_gains};
use super::rows::Rows;
use super::standardized::Standardized;
use crate::batching::Larger;
use crate::compute::scratch::scratch;
use crate::prelude::*;

/// `x * rstd * gamma`, where `rstd = 1 / sqrt(mean(x²) + epsilon)` over the last axes of `x`, those that `gamma` has.
///
/// `rstd` keeps those axes with extent 1. It is differentiable too.
#[primitive(inputs(x, gamma), outputs(y, rstd), batch(stack(x), with = with_many_gains), methods(rms_norm(epsilon)))]
pub struct RmsNorm {
    /// What is added to the mean square under the square root.
    #[default(1e-6)]
    pub epsilon: f64,
}

fn standardized(x: Node, gamma: Node, epsilon: f64) -> Standardized {
    Standardized::new(x, x.rank() - gamma.rank()..x.rank(), false, epsilon)
}

#[forward]
impl RmsNorm {
    fn infer(x: &Abstract, gamma: &Abstract) -> Result<(Abstract, Abstract)> {
        Ok((x.clone(), one_a_row(x, require_row_operands(x, x, gamma)?)))
    }

    fn kernel<T: Real>(&self, x: In<T>, gamma: In<T>, mut y: Unfilled<T>, mut rstd: Unfilled<T>) -> Result<()> {
        let (beta, mut mean) = (scratch(T::ZERO, gamma.len()), scratch(T::ZERO, rstd.len()));
        let rows = Rows { length: gamma.len(), is_centered: false, epsilon: self.epsilon };
        rows.forward(&x, [&gamma, &beta], &mut y, [&mut mean, &mut rstd]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |gamma: &[usize]| Sample::new(Self { epsilon: 0.1 }, (Sample::floats([2, 3]), Sample::floats(gamma)));
        vec![sample(&[3]), sample(&[])]
    }
}

fn with_many_gains(primitive: &RmsNorm, inputs: &[Batched]) -> Larger {
    let [x, gamma] = inputs else { return None };
    gamma.shared().is_none().then(|| {
        let (stack, gains) = (x.stacked(), gamma.aligned(x.shape().len()));
        let (unit, rstd) = primitive.call((&stack, Tensor::ones(stack.dtype(), gamma.shape())));
        vec![unit * gains, rstd]
    })
}

#[bprop("RmsNorm")]
fn rms_norm(x: Node, gamma: Node, epsilon: f64, dout: (Node, Node)) -> Grads {
    let (dx, dgamma) = RmsNormGrad { epsilon }.call((dout.0, x, gamma));
    Grads { x: dx + standardized(x, gamma, epsilon).through_rstd(dout.1.out_zeros(), dout.1), gamma: dgamma }
}

/// The gradients that [`RmsNorm`] sends to its inputs when `dy` is that of `y`. It works out `rstd` anew.
#[primitive(inputs(dy, x, gamma), outputs(dx, dgamma), linear(dy), batch(with = gradients_of_each), methods())]
pub struct RmsNormGrad {
    /// What is added to the mean square under the square root.
    #[default(1e-6)]
    pub epsilon: f64,
}

#[forward]
impl RmsNormGrad {
    fn infer(dy: &Abstract, x: &Abstract, gamma: &Abstract) -> Result<(Abstract, Abstract)> {
        require_row_operands(x, dy, gamma).map(|_| (x.clone(), gamma.clone()))
    }

    fn kernel<T: Real>(
        &self,
        dy: In<T>,
        x: In<T>,
        gamma: In<T>,
        mut dx: Unfilled<T>,
        mut dgamma: Unfilled<T>,
    ) -> Result<()> {
        let rows = Rows { length: gamma.len(), is_centered: false, epsilon: self.epsilon };
        rows.backward(&x, &dy, &gamma, &mut dx, [&mut dgamma, &mut scratch(T::ZERO, gamma.len())]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), (Sample::floats([2, 3]), Sample::floats([2, 3]), Sample::floats([3])))]
    }
}

fn gradients_of_each(primitive: &RmsNormGrad, inputs: &[Batched]) -> Larger {
    let [dy, x, gamma] = inputs else { return None };
    let (dy, stack) = (dy.stacked(), x.stacked());
    let ones = Tensor::ones(dy.dtype(), gamma.shape());
    let dx = primitive.call((&dy * gamma.aligned(x.shape().len()), &stack, &ones)).0;
    Some(vec![dx, sum_for_gains(dy * stack.rms_norm(ones, primitive.epsilon).0, x, gamma)])
}

#[bprop("RmsNormGrad")]
fn rms_norm_grad(dy: Node, x: Node, gamma: Node, epsilon: f64, dout: (Node, Node)) -> Grads {
    let second = standardized(x, gamma, epsilon).second_order(dy, gamma, [dout.0, dout.1, gamma.out_zeros()]);
    Grads { dy: second.dy, x: second.x, gamma: second.scale.sum_to(gamma.shape()) }
}
