//! A tool for [GradBench](https://github.com/gradbench/gradbench): it answers JSON lines on standard input.

mod ba;
mod descent;
mod det;
mod gmm;
mod ht;
mod json;
mod kmeans;
mod llsq;
mod lse;
mod lstm;
mod ode;
mod particle;
mod saddle;

use std::io::{Write, stdin, stdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bprop::v2::Outcome;
use bprop::v2::prelude::{Tensor, Tree, grad, jit};
use serde_json::{Value, json};

/// One request to evaluate a function.
pub struct Request<'a> {
    function: &'a str,
    input: &'a Value,
    timings: Vec<Value>,
}

impl Request<'_> {
    /// Compiles `f`, and runs it as often and as long as the request asks. Only the runs count as `evaluate`.
    fn time<P: Tree, O: Outcome>(&mut self, f: impl Fn(&P) -> O + Sync, at: &P) -> Result<O::Value> {
        let (compiled, runs) = (jit(f), self.input["min_runs"].as_u64().unwrap_or(1));
        let least = Duration::try_from_secs_f64(self.input["min_seconds"].as_f64().unwrap_or(0.0))?;
        let mut run = |name: &str| {
            let start = Instant::now();
            let result = compiled(at);
            self.timings.push(json!({"name": name, "nanoseconds": start.elapsed().as_nanos() as u64}));
            result
        };
        run("compile")?;
        let (start, mut done) = (Instant::now(), 1);
        while done < runs || start.elapsed() < least {
            run("evaluate")?;
            done += 1;
        }
        Ok(run("evaluate")?)
    }

    fn unknown(&self) -> Result<Value> {
        bail!("there is no function `{}`", self.function)
    }
}

type Module = fn(&mut Request<'_>) -> Result<Value>;

fn hello(request: &mut Request<'_>) -> Result<Value> {
    let (square, x) = (|x: &Tensor| x * x, json::floats(request.input)?);
    match request.function {
        "square" => json::nested(&request.time(square, &x)?),
        "double" => json::nested(&request.time(grad(square), &x)?),
        _ => request.unknown(),
    }
}

fn module(message: &Value) -> Result<Module> {
    Ok(match message["module"].as_str().context("the message names no module")? {
        "ba" => ba::evaluate,
        "det" => det::evaluate,
        "gmm" => gmm::evaluate,
        "hello" => hello,
        "ht" => ht::evaluate,
        "kmeans" => kmeans::evaluate,
        "llsq" => llsq::evaluate,
        "lse" => lse::evaluate,
        "lstm" => lstm::evaluate,
        "ode" => ode::evaluate,
        "particle" => particle::evaluate,
        "saddle" => saddle::evaluate,
        other => bail!("there is no module `{other}`"),
    })
}

fn answer(message: &Value) -> Result<Value> {
    Ok(match message["kind"].as_str() {
        Some("start") => json!({"tool": "bprop"}),
        Some("define") => module(message).map(|_| json!({"success": true}))?,
        Some("evaluate") => {
            let function = message["function"].as_str().context("the message names no function")?;
            let mut request = Request { function, input: &message["input"], timings: Vec::new() };
            let output = module(message)?(&mut request)?;
            json!({"success": true, "output": output, "timings": request.timings})
        }
        _ => json!({}),
    })
}

/// The argument that names the eval is not needed, since each message names its module.
fn main() -> Result<()> {
    for line in stdin().lines() {
        let message: Value = serde_json::from_str(&line?).context("a message is not JSON")?;
        let mut response =
            answer(&message).unwrap_or_else(|error| json!({"success": false, "error": format!("{error:#}")}));
        response["id"] = message["id"].clone();
        writeln!(stdout(), "{}", serde_json::to_string(&response)?)?;
    }
    Ok(())
}
