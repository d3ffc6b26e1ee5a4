//! `bprop bench`

use std::time::Instant;

use bprop::Result;
use bprop::inspect::{Profile, profile};
use clap::Args;
use serde::Serialize;

use super::cases::Cases;
use super::output::{Status, print, print_json};
use crate::case::{Case, Mode, Wanted};

const FEWEST_STEPS: usize = 7;
const SHORTEST_RUN_MS: f64 = 1000.0;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    cases: Cases,
    /// Which engine runs the cases
    #[arg(long, value_enum, default_value_t = Mode::Eager)]
    mode: Mode,
    /// Print {"first_ms": ..., "median_ms": ...}
    #[arg(long)]
    json: bool,
    /// Then show the time, calls and bytes of each primitive and fused group, in a step of median length
    #[arg(long, conflicts_with = "json")]
    profile: bool,
}

#[derive(Serialize)]
struct Timing {
    first_ms: f32,
    median_ms: f32,
    #[serde(skip)]
    profile: Option<Profile>,
}

impl Bench {
    pub fn run(self) -> Status {
        let run = |case: Case| time(&case, self.mode, self.profile).map_err(|error| case.failure(error));
        self.cases.each(self.cases.open()?, run, |timing| match timing {
            _ if self.json => print_json(&timing),
            Timing { first_ms, median_ms, profile } => {
                print(format!("first step {first_ms:.3} ms, median {median_ms:.4} ms"))?;
                profile.map_or(Ok(()), print)
            }
        })
    }
}

fn time(case: &Case, mode: Mode, with_profile: bool) -> Result<Timing> {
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
    let median_ms = later[(later.len() - 1) / 2].midpoint(later[later.len() / 2]);
    Ok(Timing { first_ms, median_ms, profile: with_profile.then(|| median_profile(|| step().map(drop))).transpose()? })
}

fn median_profile(step: impl Fn() -> Result<()>) -> Result<Profile> {
    let profiled = |_| {
        let (outcome, profile) = profile(&step);
        outcome.map(|()| profile)
    };
    let mut profiles = (0..FEWEST_STEPS).map(profiled).collect::<Result<Vec<_>>>()?;
    profiles.sort_by_key(Profile::elapsed);
    Ok(profiles.swap_remove(FEWEST_STEPS / 2))
}
