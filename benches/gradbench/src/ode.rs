//! Runge-Kutta steps on a chain of linear equations.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{count, floats, nested};

fn solution(x: &Tensor, steps: usize) -> Result<Tensor> {
    let (n, h) = (x.shape()[0] as i64, 2.0 / steps as f64);
    let slope = |y: &Tensor| x * Concat { axis: 0 }.call([Tensor::from([1.0]), y.slice([0], [n - 1])]);
    let step = |y: &Tensor, _: &Tensor| {
        let k1 = slope(y);
        let k2 = slope(&(y + &k1 * (h / 2.0)));
        let k3 = slope(&(y + &k2 * (h / 2.0)));
        let k4 = slope(&(y + &k3 * h));
        (y + (k1 + (k2 + k3) * 2.0 + k4) * (h / 6.0), ())
    };
    Ok(scan(&Tensor::zeros(DType::F64, x.shape()), &Tensor::zeros(DType::Bool, [steps]), step)?.0)
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let (x, steps) = (floats(&request.input["x"])?, count(&request.input["s"])?);
    match request.function {
        "primal" => nested(&request.time(|x| solution(x, steps), &x)?),
        "gradient" => nested(&request.time(grad(|x| Ok(solution(x, steps)?.gather(-1i64, 0))), &x)?),
        _ => request.unknown(),
    }
}
