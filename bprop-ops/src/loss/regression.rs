//! Losses that measure a difference.

use super::terms::{require_alike, require_floats};
use crate::prelude::*;

/// Half the sum of the squares of `x`, of rank 0.
#[primitive(inputs(x), outputs(loss), methods(l2_loss()))]
pub struct L2Loss;

#[forward]
impl L2Loss {
    fn validate(x: &Abstract) -> Result<()> {
        require_floats([x])
    }

    fn compose(x: Node) -> Node {
        (0.5 * x * x).sum()
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 3]))]
    }
}

#[bprop("L2Loss")]
fn l2_loss(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x }
}

fn broadcast_sample() -> (Tensor, Tensor) {
    (Sample::floats([2, 1]), Sample::floats([3]))
}

/// The loss whose terms are `(input - target)²`. The operands broadcast.
#[primitive(inputs(input, target), outputs(loss), broadcasts, methods(mse_loss()))]
pub struct MSELossExt {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

#[forward]
impl MSELossExt {
    fn validate(input: &Abstract, target: &Abstract) -> Result<()> {
        require_floats([input, target])
    }

    fn compose(&self, input: Node, target: Node) -> Node {
        let error = input - target;
        if self.reduction != LossReduction::Mean {
            return self.reduction.reduce(error.square());
        }
        // A square may overflow where the mean does not. Scaling by a power of two is exact.
        let share = 1.0 / error.size().next_power_of_two() as f64;
        (share * error * error).sum() / (share * error.size() as f64)
    }

    fn samples() -> Vec<Sample> {
        LossReduction::ALL.sampled(|reduction| Sample::new(Self { reduction }, broadcast_sample()))
    }
}

#[bprop("MSELossExt")]
fn mse_loss_ext(input: Node, target: Node, reduction: LossReduction, dout: Node) -> Grads {
    let gradient = reduction.chain(2.0 * dout, input - target);
    Grads { input: gradient, target: -gradient }
}

/// The loss whose terms are `abs(input - target)`. The operands broadcast, and the gradient is 0 where they are equal.
#[primitive(inputs(input, target), outputs(loss), broadcasts, methods(l1_loss()))]
pub struct L1LossExt {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

#[forward]
impl L1LossExt {
    fn validate(input: &Abstract, target: &Abstract) -> Result<()> {
        require_floats([input, target])
    }

    fn compose(&self, input: Node, target: Node) -> Node {
        self.reduction.reduce((input - target).abs())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), broadcast_sample())]
    }
}

#[bprop("L1LossExt")]
fn l1_loss_ext(input: Node, target: Node, reduction: LossReduction, dout: Node) -> Grads {
    let gradient = reduction.chain(dout, (input - target).sign());
    Grads { input: gradient, target: -gradient }
}

/// The loss whose terms are `e² / (2 beta)` where `abs(e) < beta`, and `abs(e) - beta / 2` elsewhere, for
/// `e = prediction - target`. The operands have one shape. At `abs(e) = beta` the second derivative is 0.
#[primitive(inputs(prediction, target), outputs(loss), methods(smooth_l1_loss(beta, reduction)))]
pub struct SmoothL1Loss {
    /// Where the parabola turns into a line. It is positive.
    #[default(1.0)]
    pub beta: f64,
    /// What becomes of the terms.
    #[default(LossReduction::None)]
    pub reduction: LossReduction,
}

#[forward]
impl SmoothL1Loss {
    fn validate(&self, prediction: &Abstract, target: &Abstract) -> Result<()> {
        ensure!(self.beta > 0.0, Value, "beta must be positive, not {}", self.beta);
        require_alike(prediction, target)
    }

    fn compose(&self, prediction: Node, target: Node) -> Node {
        let (distance, beta) = ((prediction - target).abs(), self.beta);
        self.reduction.reduce(distance.less(beta).select(0.5 * distance * (distance / beta), distance - beta / 2.0))
    }

    fn samples() -> Vec<Sample> {
        let primitive = Self { beta: 1.5, reduction: LossReduction::Mean };
        vec![Sample::new(primitive, (Sample::floats([2, 4]), Sample::floats([2, 4])))]
    }
}

#[bprop("SmoothL1Loss")]
fn smooth_l1_loss(prediction: Node, target: Node, beta: f64, reduction: LossReduction, dout: Node) -> Grads {
    let error = prediction - target;
    let gradient = reduction.chain(dout, error.abs().less(beta).select(error / beta, error.sign()));
    Grads { prediction: gradient, target: -gradient }
}
