//! A saddle point, by a descent whose objective is the result of an ascent.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::descent::{Mode, Point, argmin};
use crate::json::floats;

fn payoff(x: &Point, y: &Point) -> Tensor {
    (x[0].square() + x[1].square()) - (y[0].square() + y[1].square())
}

fn saddle_point(start: &Point, [outer, inner]: [Mode; 2]) -> Result<Point> {
    let best_reply = |x: &Point, mode| argmin(&|y| Ok(-payoff(x, y)), start, mode);
    let x = argmin(&|x| Ok(payoff(x, &best_reply(x, inner)?)), start, outer)?;
    Ok([x.clone(), best_reply(&x, outer)?].concat())
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let Some(modes) = Mode::pair(request.function) else { return request.unknown() };
    let start = floats(&request.input["start"])?.reshape([2]).unstack(0).array::<2>().to_vec();
    let point = request.time(|start| saddle_point(start, modes), &start)?;
    Ok(point.iter().map(Tensor::item).collect::<Result<Vec<f64>>>()?.into())
}
