//! A determinant by expansion along the first row. No minor is shared, so the work is factorial.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{count, floats, nested};

fn determinant(matrix: &Tensor) -> Result<Tensor> {
    let n = matrix.shape()[0];
    if n == 1 {
        return Ok(matrix.sum());
    }
    let signs = Tensor::from((0..n).map(|column| if column % 2 == 0 { 1.0 } else { -1.0 }).collect::<Vec<_>>());
    let others = (0..n).flat_map(|gone| (0..n as i64).filter(move |&column| column != gone as i64)).collect();
    let minors = matrix.slice([1, 0], [-1, -1]).gather(Tensor::from_vec([n, n - 1], others), 1).transpose([1, 0, 2]);
    let add = |sum: &Tensor, (entry, minor): &(Tensor, Tensor)| Ok((sum + entry * determinant(minor)?, ()));
    Ok(scan(&Tensor::scalar(0.0), &(matrix.gather(0i64, 0) * signs, minors), add)?.0)
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let (a, n) = (floats(&request.input["A"])?, count(&request.input["ell"])?);
    let of_list = |a: &Tensor| determinant(&a.reshape([n, n]));
    match request.function {
        "primal" => nested(&request.time(of_list, &a)?),
        "gradient" => nested(&request.time(grad(of_list), &a)?),
        _ => request.unknown(),
    }
}
