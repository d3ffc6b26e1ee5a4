//! Row-sparse gradients, and CSR and COO tensors.

mod conversions;
mod jacobians;
mod lookups;
mod patterns;
mod resize;

use bprop::prelude::*;

fn indices(values: &[i64]) -> Tensor {
    Tensor::from(values.to_vec())
}

/// 1, 2, 3 and so on.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (1..=shape.iter().product()).map(|n: usize| n as f64).collect())
}

fn random(rng: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|_: usize| rng.f64() + 0.5).collect())
}
