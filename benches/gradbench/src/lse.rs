//! The logarithm of a sum of exponentials, from its parts.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{floats, nested};

fn log_sum_exp(x: &Tensor) -> Tensor {
    let largest = x.max();
    (x - &largest).exp().sum().log() + largest
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let x = floats(&request.input["x"])?;
    match request.function {
        "primal" => nested(&request.time(log_sum_exp, &x)?),
        "gradient" => nested(&request.time(grad(log_sum_exp), &x)?),
        _ => request.unknown(),
    }
}
