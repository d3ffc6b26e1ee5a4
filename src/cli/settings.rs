//! The flags that every subcommand takes.

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::output::Status;
use crate::{Result, Target, declaration, limits};

#[derive(Args)]
#[command(next_help_heading = "Settings", about = None, long_about = None)]
pub struct Settings {
    /// Lift a primitive off the blacklist, so that its native rule runs (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    allow: Vec<&'static str>,
    /// Opt a primitive out of its native rule (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    deny: Vec<&'static str>,
    /// Whose rewrites to apply: cpu (the default) or ascend
    #[arg(long)]
    target: Option<Target>,
    /// Threads for large tensors [default: one for each core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: Option<usize>,
    /// The most bytes that one tensor may take [default: 16 GiB]
    #[arg(long, value_name = "BYTES")]
    max_tensor_bytes: Option<usize>,
    /// How deep calls may nest [default: 2097152]
    #[arg(long, value_name = "N")]
    max_call_depth: Option<usize>,
}

pub fn primitive_name(name: &str) -> Result<&'static str> {
    Ok(declaration(name.trim())?.name())
}

impl Settings {
    /// Runs `command` under these settings.
    pub fn apply(self, command: impl FnOnce() -> Status) -> Status {
        self.allow.into_iter().try_for_each(crate::allow)?;
        self.deny.into_iter().try_for_each(crate::deny)?;
        self.threads.into_iter().for_each(crate::set_threads);
        self.max_tensor_bytes.into_iter().for_each(limits::set_tensor_bytes);
        self.max_call_depth.into_iter().for_each(limits::set_call_depth);
        match self.target {
            Some(target) => crate::with_target(target, command),
            None => command(),
        }
    }
}
