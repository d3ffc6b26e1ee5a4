//! Gradient descent over a parameter tree.

use std::sync::LazyLock;

use super::state::{initial_states, step_each, step_tree, trained_values};
use super::storage::initial_masters;
use crate::prelude::*;

/// The update of one parameter, compiled for each shape so that it is one pass over memory.
type Update<const IN: usize, const OUT: usize> =
    LazyLock<Box<dyn Fn(&[Tensor; IN]) -> Result<[Tensor; OUT]> + Send + Sync>>;

static SGD: Update<5, 2> = LazyLock::new(|| {
    Box::new(jit(|inputs: &[Tensor; 5]| {
        let [weight, gradient, velocity, rate, momentum] = inputs.each_ref().map(|input| input.cast(inputs[0].dtype()));
        let velocity = momentum * velocity + gradient;
        [weight - rate * &velocity, velocity]
    }))
});

static ADAM: Update<10, 3> = LazyLock::new(|| {
    Box::new(jit(|[weight, gradient, mean, square, steps, rate, beta1, beta2, epsilon, decay]: &[Tensor; 10]| {
        let like_weight = |setting: Tensor| setting.cast(weight.dtype());
        let blend =
            |old: &Tensor, new: &Tensor, beta: &Tensor| like_weight(beta.clone()) * old + like_weight(1.0 - beta) * new;
        let (mean, square) = (blend(mean, gradient, beta1), blend(square, &gradient.square(), beta2));
        let spread = (&square * like_weight(1.0 / (1.0 - beta2.pow(steps)))).sqrt() + like_weight(epsilon.clone());
        let stride = like_weight(rate / (1.0 - beta1.pow(steps)));
        [weight * like_weight(1.0 - rate * decay) - stride * &mean / spread, mean, square]
    }))
});

/// Stochastic gradient descent: `velocity = momentum * velocity + gradient`, and `weight -= rate * velocity`.
///
/// ```
/// # use bprop::{prelude::*, train::Sgd};
/// let (mut weight, mut sgd) = (Tensor::scalar(1.0), Sgd::new(0.25));
/// let gradient = grad(|weight: &Tensor| weight * weight)(&weight)?;
/// sgd.step(&mut weight, &gradient)?;
/// assert_eq!(weight.item::<f64>()?, 0.5);
/// # Ok::<(), bprop::Error>(())
/// ```
///
/// An optimiser is a [`Tree`], so it can be passed through [`jit`] with the parameters, and its tensors can be saved.
/// To resume, put them into an optimiser that [has room for them](OptimizerExt::with_state_for).
///
/// A row-sparse gradient gives the step of the dense one that it stands for. A CSR or COO parameter keeps its pattern.
///
/// For an `f16` or `bf16` parameter it keeps its state and a master copy in `f32`, so that small steps add up.
#[derive(Clone, Debug, Tree)]
pub struct Sgd {
    rate: Tensor,
    /// Of shape `[1]` once there are velocities, which shows if it is restored without them.
    momentum: Tensor,
    velocities: Vec<[Tensor; 1]>,
    masters: Vec<Tensor>,
}

impl Sgd {
    /// Descent at this learning rate, without momentum.
    pub fn new(rate: f64) -> Self {
        Self { rate: Tensor::scalar(rate), momentum: Tensor::scalar(0.0), velocities: Vec::new(), masters: Vec::new() }
    }

    /// Keeps this share of the velocity from one step to the next.
    #[must_use]
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum: Tensor::full(DType::F64, self.momentum.shape(), momentum), ..self }
    }

    /// Changes the learning rate, for a schedule.
    pub fn set_rate(&mut self, rate: f64) {
        self.rate = Tensor::scalar(rate);
    }

    /// Moves each parameter that is not frozen. Gradients that do not fit the parameters are an error, and change nothing.
    pub fn step<P: Tree>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        step_tree(parameters, gradients, |weights, gradients| self.updated(weights, gradients))
    }

    fn updated(&mut self, weights: Vec<&Tensor>, gradients: Vec<&Tensor>) -> Result<Vec<Tensor>> {
        let (is_first, momentum) = (self.velocities.is_empty(), self.momentum.reshape(Shape::default()));
        let history = (self.momentum.rank() > 0).then_some(&momentum);
        let updated = step_each(
            weights,
            gradients,
            (&mut self.velocities, &mut self.masters),
            history,
            &self.rate,
            |weight, gradient, [velocity], rate| {
                let [weight, velocity] = SGD(&[weight, gradient, velocity, rate, &momentum].map(Tensor::clone))?;
                Ok((weight, [velocity]))
            },
        )?;
        if is_first && !self.velocities.is_empty() {
            self.momentum = momentum.reshape([1]);
        }
        Ok(updated)
    }
}

/// Adam, with weight decay that is decoupled as in AdamW. It is used like [`Sgd`].
#[derive(Clone, Debug, Tree)]
pub struct Adam {
    rate: Tensor,
    betas: [Tensor; 2],
    epsilon: Tensor,
    weight_decay: Tensor,
    steps: Tensor,
    moments: Vec<[Tensor; 2]>,
    masters: Vec<Tensor>,
}

impl Adam {
    /// Adam at this learning rate, with betas of 0.9 and 0.999, an epsilon of 1e-8 and no weight decay.
    pub fn new(rate: f64) -> Self {
        let [rate, beta1, beta2, epsilon, weight_decay, steps] = [rate, 0.9, 0.999, 1e-8, 0.0, 0.0].map(Tensor::scalar);
        Self { rate, betas: [beta1, beta2], epsilon, weight_decay, steps, moments: Vec::new(), masters: Vec::new() }
    }

    /// Keeps these shares of the running means of the gradient and of its square from one step to the next.
    #[must_use]
    pub fn with_betas(self, beta1: f64, beta2: f64) -> Self {
        Self { betas: [beta1, beta2].map(Tensor::scalar), ..self }
    }

    /// Adds this to the root of the mean square before dividing by it.
    #[must_use]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon: Tensor::scalar(epsilon), ..self }
    }

    /// Shrinks each weight by `rate * weight_decay` of itself in every step.
    #[must_use]
    pub fn with_weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Tensor::scalar(weight_decay), ..self }
    }

    /// Changes the learning rate, for a schedule.
    pub fn set_rate(&mut self, rate: f64) {
        self.rate = Tensor::scalar(rate);
    }

    /// Moves each parameter that is not frozen. Gradients that do not fit the parameters are an error, and change nothing.
    pub fn step<P: Tree>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        step_tree(parameters, gradients, |weights, gradients| self.updated(weights, gradients))
    }

    fn updated(&mut self, weights: Vec<&Tensor>, gradients: Vec<&Tensor>) -> Result<Vec<Tensor>> {
        let Self { rate, betas: [beta1, beta2], epsilon, weight_decay, steps, moments, masters } = self;
        let count = &*steps + 1.0;
        let updated = step_each(
            weights,
            gradients,
            (moments, masters),
            Some(steps),
            rate,
            |weight, gradient, [mean, square], rate| {
                let inputs = [weight, gradient, mean, square, &count, rate, beta1, beta2, epsilon, weight_decay];
                let [weight, mean, square] = ADAM(&inputs.map(Tensor::clone))?;
                Ok((weight, [mean, square]))
            },
        )?;
        *steps = count;
        Ok(updated)
    }
}

/// More methods of [`Sgd`] and [`Adam`].
pub trait OptimizerExt: Tree {
    /// Starts anew with a state of zeros for each parameter, which the first step would otherwise make.
    ///
    /// It then has as many tensors as it will ever have, so it can take saved ones, or be the state of a loop.
    #[must_use]
    fn with_state_for(self, parameters: &impl Tree) -> Self;
}

impl OptimizerExt for Sgd {
    fn with_state_for(self, parameters: &impl Tree) -> Self {
        let values = trained_values(&parameters.tensors(), &parameters.tensors());
        let weights = values.tensors();
        Self {
            velocities: initial_states(&weights),
            masters: initial_masters(&weights),
            momentum: self.momentum.reshape([1]),
            ..self
        }
    }
}

impl OptimizerExt for Adam {
    fn with_state_for(self, parameters: &impl Tree) -> Self {
        let values = trained_values(&parameters.tensors(), &parameters.tensors());
        let weights = values.tensors();
        Self {
            steps: Tensor::scalar(0.0),
            moments: initial_states(&weights),
            masters: initial_masters(&weights),
            ..self
        }
    }
}
