//! The log posterior of a mixture of Gaussians, with a Wishart prior on their precisions.

use std::f64::consts::{PI, SQRT_2, TAU};

use bprop::v2::prelude::*;
use serde_json::{Value, json};

use crate::Request;
use crate::json::{floats, nested};

#[derive(Tree)]
struct Mixture {
    alpha: Tensor,
    mu: Tensor,
    q: Tensor,
    l: Tensor,
}

/// Lower triangles with `exp(q)` on their diagonals, and `l` below, column by column.
fn triangles(Mixture { q, l, .. }: &Mixture) -> Tensor {
    let d = q.shape()[1];
    let entries = Concat { axis: 1 }.call([q.exp(), l.clone()]);
    let position = |(row, column): (usize, usize)| match row > column {
        true => d + column * (2 * d - column - 1) / 2 + row - column - 1,
        false => row,
    };
    let positions = (0..d * d).map(|at| position((at / d, at % d)) as i64).collect();
    entries.gather(Tensor::from_vec([d, d], positions), 1).tril(0)
}

fn log_posterior(mixture @ Mixture { alpha, mu, q, .. }: &Mixture, x: &Tensor, m: f64, gamma: f64) -> Tensor {
    let (n, k, d, factors) = (x.shape()[0], mu.shape()[0], mu.shape()[1], triangles(mixture));
    let centres = (&factors * mu.expand_dims(1)).sum_over(2);
    let whitened = x.dense(factors.reshape([k * d, d]), Some(-centres.reshape([k * d]))).reshape([n, k, d]);
    let beta = alpha + q.sum_over(1) - whitened.square().sum_over(2) * 0.5;
    let (n, k, d) = (n as f64, k as f64, d as f64);
    let likelihood = beta.logsumexp(1).sum() - (alpha.logsumexp(0) + d / 2.0 * TAU.ln()) * n;

    let freedom = d + m + 1.0;
    let halves = Tensor::from((0..d as usize).map(|j| (freedom - j as f64) / 2.0).collect::<Vec<_>>());
    let log_gamma = halves.lgamma().sum() + d * (d - 1.0) / 4.0 * PI.ln();
    let constant = (freedom * d * (gamma / SQRT_2).ln() - log_gamma) * k;
    likelihood + constant - factors.square().sum() * (gamma * gamma / 2.0) + q.sum() * m
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let field = |name: &str| floats(&request.input[name]);
    let at = (Mixture { alpha: field("alpha")?, mu: field("mu")?, q: field("q")?, l: field("l")? }, field("x")?);
    let (m, gamma) = (field("m")?.item()?, field("gamma")?.item()?);
    match request.function {
        "objective" => nested(&request.time(|(mixture, x)| log_posterior(mixture, x, m, gamma), &at)?),
        "jacobian" => {
            let slope = |(mixture, x): &(Mixture, Tensor)| grad(|mixture| log_posterior(mixture, x, m, gamma))(mixture);
            let Mixture { alpha, mu, q, l } = request.time(slope, &at)?;
            Ok(json!({"alpha": nested(&alpha)?, "mu": nested(&mu)?, "q": nested(&q)?, "l": nested(&l)?}))
        }
        _ => request.unknown(),
    }
}
