//! `bprop bench`

use std::time::Instant;

use clap::Args;
use serde::Serialize;

use super::cases::Cases;
use super::output::{Status, print, print_json};
use crate::Result;
use crate::case::{Case, Mode, Wanted};

const FEWEST_STEPS: usize = 7;
const SHORTEST_RUN_MS: f64 = 1000.0;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    cases: Cases,
    /// Print {"first_ms": ..., "median_ms": ...}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Timing {
    first_ms: f32,
    median_ms: f32,
}

impl Bench {
    pub fn run(self) -> Status {
        let run = |case: Case| time(&case, self.cases.mode).map_err(|error| case.failure(error));
        self.cases.each(self.cases.open()?, run, |timing| match timing {
            _ if self.json => print_json(&timing),
            Timing { first_ms, median_ms } => print(format!("first step {first_ms:.3} ms, median {median_ms:.4} ms")),
        })
    }
}

fn time(case: &Case, mode: Mode) -> Result<Timing> {
    let step = case.stepper(mode, Wanted::AllButJvp);
    // Freeing its results is part of a step.
    let timed = || {
        let start = Instant::now();
        step().map(drop).map(|()| start.elapsed().as_secs_f32() * 1e3)
    };
    let first_ms = timed()?;
    let (mut later, mut total) = (Vec::new(), 0.0);
    while later.len() < FEWEST_STEPS || total < SHORTEST_RUN_MS {
        let milliseconds = timed()?;
        total += f64::from(milliseconds);
        later.push(milliseconds);
    }
    later.sort_unstable_by(f32::total_cmp);
    Ok(Timing { first_ms, median_ms: later[(later.len() - 1) / 2].midpoint(later[later.len() / 2]) })
}
