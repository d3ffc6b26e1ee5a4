//! The flags that every subcommand takes.

use std::path::PathBuf;

use bprop::{Result, Target, declaration, ensure, limits};
use clap::Args;
use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};

use super::output::Status;

#[derive(Args)]
#[command(next_help_heading = "Settings", about = None, long_about = None)]
pub struct Settings {
    /// Lift a primitive off the blacklist, so that its native rule runs (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    allow: Vec<&'static str>,
    /// Opt a primitive out of its native rule (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    deny: Vec<&'static str>,
    /// Load Python bprops from this file (repeatable; needs the `python` feature or the Python package)
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(python_file))]
    python: Vec<PathBuf>,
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

fn python_file(path: PathBuf) -> Result<PathBuf> {
    let advice = "build it with `--features python`, or use the command that the Python package installs";
    ensure!(cfg!(feature = "python"), General, "this program was built without Python; {advice}");
    Ok(path)
}

impl Settings {
    /// Runs `command` under these settings.
    pub fn apply(self, command: impl FnOnce() -> Status) -> Status {
        self.allow.into_iter().try_for_each(bprop::allow)?;
        self.deny.into_iter().try_for_each(bprop::deny)?;
        self.threads.into_iter().for_each(bprop::set_threads);
        self.max_tensor_bytes.into_iter().for_each(limits::set_tensor_bytes);
        self.max_call_depth.into_iter().for_each(limits::set_call_depth);
        #[cfg(feature = "python")]
        self.python.iter().try_for_each(bprop_python::load)?;
        match self.target {
            Some(target) => bprop::with_target(target, command),
            None => command(),
        }
    }
}
