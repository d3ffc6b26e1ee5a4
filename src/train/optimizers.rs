//! Gradient descent over a parameter tree.

use std::sync::LazyLock;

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
/// An optimiser is a [`Tree`], so it can be passed through [`jit`] with the parameters.
#[derive(Clone, Debug, Tree)]
pub struct Sgd {
    rate: Tensor,
    momentum: Tensor,
    velocities: Vec<[Tensor; 1]>,
}

impl Sgd {
    /// Descent at this learning rate, without momentum.
    pub fn new(rate: f64) -> Self {
        Self { rate: Tensor::scalar(rate), momentum: Tensor::scalar(0.0), velocities: Vec::new() }
    }

    /// Keeps this share of the velocity from one step to the next.
    #[must_use]
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum: Tensor::scalar(momentum), ..self }
    }

    /// Changes the learning rate, for a schedule.
    pub fn set_rate(&mut self, rate: f64) {
        self.rate = Tensor::scalar(rate);
    }

    /// Moves each parameter that is not frozen. Gradients that do not fit the parameters are an error, and change nothing.
    pub fn step<P: Tree>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        step_each(parameters, gradients, &mut self.velocities, |weight, gradient, [velocity]| {
            let [weight, velocity] = SGD(&[weight, gradient, velocity, &self.rate, &self.momentum].map(Tensor::clone))?;
            Ok((weight, [velocity]))
        })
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
}

impl Adam {
    /// Adam at this learning rate, with betas of 0.9 and 0.999, an epsilon of 1e-8 and no weight decay.
    pub fn new(rate: f64) -> Self {
        let [rate, beta1, beta2, epsilon, weight_decay, steps] = [rate, 0.9, 0.999, 1e-8, 0.0, 0.0].map(Tensor::scalar);
        Self { rate, betas: [beta1, beta2], epsilon, weight_decay, steps, moments: Vec::new() }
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
        let Self { rate, betas: [beta1, beta2], epsilon, weight_decay, steps, moments } = self;
        let count = &*steps + 1.0;
        step_each(parameters, gradients, moments, |weight, gradient, [mean, square]| {
            let inputs = [weight, gradient, mean, square, &count, rate, beta1, beta2, epsilon, weight_decay];
            let [weight, mean, square] = ADAM(&inputs.map(Tensor::clone))?;
            Ok((weight, [mean, square]))
        })?;
        *steps = count;
        Ok(())
    }
}

/// Updates the parameters one by one, so that the memory of each old state serves the next new one.
fn step_each<P: Tree, const N: usize>(
    parameters: &mut P,
    gradients: &P,
    states: &mut Vec<[Tensor; N]>,
    update: impl Fn(&Tensor, &Tensor, &[Tensor; N]) -> Result<(Tensor, [Tensor; N])>,
) -> Result<()> {
    ensure!(parameters.same_structure(gradients), Value, "the gradients and the parameters differ in structure");
    let (weights, gradients) = (parameters.tensors(), gradients.tensors());
    let metas = weights.iter().map(|weight| weight.meta()).collect::<Result<Vec<_>>>()?;
    for (meta, gradient) in metas.iter().zip(&gradients) {
        let found = gradient.meta()?;
        ensure!(meta.dtype().is_float(), Type, "cannot train a parameter of {meta}; mark it as frozen");
        ensure!(found == *meta, Value, "a parameter of {meta} has a gradient of {found}");
    }
    if states.is_empty() {
        states.extend(metas.iter().map(|meta| std::array::from_fn(|_| Tensor::zeros(meta.dtype(), meta.shape()))));
    }
    let fits = states.iter().map(|state| state[0].meta().ok()).eq(metas.into_iter().map(Some));
    ensure!(fits, Value, "this optimiser holds the state of other parameters");
    let mut updated = Vec::new();
    for ((weight, gradient), state) in weights.into_iter().zip(gradients).zip(states) {
        let (weight, next) = update(weight, gradient, state)?;
        *state = next;
        updated.push(weight);
    }
    let mut updated = updated.into_iter();
    *parameters = parameters.map_tensors(|weight| updated.next().unwrap_or_else(|| weight.clone()));
    Ok(())
}
