//! Places a charge so that it steers a particle to the origin. The force is a gradient too.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::descent::{Mode, Point, argmin, length};
use crate::json::{floats, nested};

const TIME_STEP: f64 = 0.1;

fn advanced(x: &Point, rate: &Point, time: f64) -> Point {
    x.iter().zip(rate).map(|(x, rate)| x + rate * time).collect()
}

/// The square of where the particle crosses the first axis.
fn miss(w: &Tensor, mode: Mode) -> Result<Tensor> {
    let potential = |x: &Point| {
        let of_charge = |height: Tensor| length([&x[0] - 10.0, &x[1] - height]).reciprocal();
        Ok(of_charge(10.0 - w) + of_charge(Tensor::scalar(0.0)))
    };
    let is_above = |[x, velocity]: &[Point; 2]| advanced(x, velocity, TIME_STEP)[1].greater(0.0);
    let step = |[x, velocity]: &[Point; 2]| {
        Ok([advanced(x, velocity, TIME_STEP), advanced(velocity, &mode.gradient(&potential, x)?, -TIME_STEP)])
    };
    let start = [[0.0, 8.0], [0.75, 0.0]].map(|point| point.map(Tensor::scalar).to_vec());
    let [x, velocity] = while_loop(&start, is_above, step)?;
    Ok((&x[0] - &x[1] / &velocity[1] * &velocity[0]).square())
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let Some([outer, inner]) = Mode::pair(request.function) else { return request.unknown() };
    let start = vec![floats(&request.input["w"])?];
    nested(&request.time(|start| argmin(&|w| miss(&w[0], inner), start, outer), &start)?[0])
}
