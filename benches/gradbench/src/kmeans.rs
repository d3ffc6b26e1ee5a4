//! A Newton step on the cost of k-means, whose Hessian is diagonal.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{floats, nested};

fn cost(points: &Tensor, centroids: &Tensor) -> Tensor {
    // The squared distance, less the squared length of the point.
    let distances = points.dense(centroids * -2.0, Some(centroids.square().sum_over(1)));
    distances.min_over(1).sum() + points.square().sum()
}

fn direction((points, centroids): &(Tensor, Tensor)) -> Result<Tensor> {
    let (slope, curvature) = jvp(grad(|centroids| cost(points, centroids)), centroids, &centroids.ones_like())?;
    Ok(slope / curvature)
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let at = (floats(&request.input["points"])?, floats(&request.input["centroids"])?);
    match request.function {
        "cost" => nested(&request.time(|(points, centroids)| cost(points, centroids), &at)?),
        "dir" => nested(&request.time(direction, &at)?),
        _ => request.unknown(),
    }
}
