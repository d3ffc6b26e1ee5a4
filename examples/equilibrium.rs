//! A deep-equilibrium layer: a network of any depth with one set of weights, whose result is its fixed point. The
//! backward pass solves one more equation, and keeps none of the layers.

use bprop::v2::prelude::*;
use bprop::v2::train::Adam;
use bprop::v2::{Checker, Solver};

const WIDTH: usize = 16;

#[derive(Tree)]
struct Network {
    recurrent: Tensor,
    input: Tensor,
    bias: Tensor,
    output: Tensor,
}

impl Network {
    fn new(key: &Tensor) -> Self {
        let keys = key.split_key(4usize);
        let normal = |at: usize, shape: &[usize]| keys[at].random_normal(DType::F64, shape);
        let (recurrent, output) = (normal(0, &[WIDTH, WIDTH]), normal(1, &[WIDTH, 1]) * 0.1);
        Self { recurrent, input: normal(2, &[1, WIDTH]), bias: normal(3, &[WIDTH]), output }
    }

    fn predict(&self, x: &Tensor, solver: Solver) -> Result<Tensor> {
        // With a norm below 1 the layer is a contraction, so it has exactly one fixed point.
        let recurrent = &self.recurrent * (0.9 / self.recurrent.square().sum().sqrt());
        let injected = x.matmul(&self.input) + &self.bias;
        let state = solver
            .fixed_point(|state: &Tensor| (state.matmul(&recurrent) + &injected).tanh(), &injected.zeros_like())?;
        Ok(state.matmul(&self.output))
    }

    /// The error in fitting a sine.
    fn loss(&self, x: &Tensor, solver: Solver) -> Result<Tensor> {
        Ok((self.predict(x, solver)? - (2.0 * x).sin()).square().mean())
    }
}

pub fn main() -> Result<()> {
    let (mut network, mut adam) = (Network::new(&random_key(0)), Adam::new(0.03));
    let x = Tensor::from_vec([32, 1], (0..32).map(|at| f64::from(at) / 8.0 - 2.0).collect());
    Checker::new()
        .directions(1)
        .given_shapes_only()
        .function(|network: &Network| network.loss(&x, Solver::new()), &network)?;
    println!("the derivatives through the fixed point agree with finite differences, to second order");

    let step = jit(value_and_grad(|network: &Network| network.loss(&x, Solver::new().tolerance(1e-6))));
    for count in 0..=300 {
        let (loss, gradient) = step(&network)?;
        adam.step(&mut network, &gradient)?;
        if count % 100 == 0 {
            println!("step {count}: loss {:.5}", loss.item::<f64>()?);
        }
    }
    Ok(())
}
