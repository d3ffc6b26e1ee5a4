//! The squared error of a polynomial against the sign function.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{count, floats, nested};

fn error(coefficients: &Tensor, t: &Tensor) -> Tensor {
    let horner = |sum: Tensor, coefficient: &Tensor| sum * t + coefficient;
    let polynomial = coefficients.unstack(0).iter().rev().fold(Tensor::scalar(0.0), horner);
    (t.sign() - polynomial).square().sum() / 2.0
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let (x, n) = (floats(&request.input["x"])?, count(&request.input["n"])?);
    let at = (x, Tensor::from((0..n).map(|i| i as f64).collect::<Vec<_>>()));
    let objective = |x: &Tensor, i: &Tensor| error(x, &(i * 2.0 / (n as f64 - 1.0) - 1.0));
    match request.function {
        "primal" => nested(&request.time(|(x, i)| objective(x, i), &at)?),
        "gradient" => nested(&request.time(|(x, i)| grad(|x| objective(x, i))(x), &at)?),
        _ => request.unknown(),
    }
}
