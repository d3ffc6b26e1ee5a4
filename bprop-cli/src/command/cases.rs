//! What `grad`, `bench` and `graph` share: going through the cases of a file.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use bprop::Result;
use clap::Args;

use super::output::{Status, Stop, complain, print_json, status};
use crate::case::{Case, Failure, Source, TensorFile};

const EXAMPLE: &[u8] = include_bytes!("../../example.json");

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Cases {
    /// A .json file with one case, a .jsonl file with one on each line, or - for standard input
    #[arg(required_unless_present = "example")]
    pub file: Option<PathBuf>,
    /// Use a small built-in case in place of a file
    #[arg(long, conflicts_with = "file")]
    example: bool,
    /// A safetensors file with the inputs that have no `data`
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
}

impl Cases {
    pub fn open(&self) -> Result<Source> {
        self.file.as_deref().map_or_else(|| Source::new("example.json", EXAMPLE), Source::open)
    }

    /// Runs each case, and hands its result to `deliver`. A case that fails does not stop the others.
    pub fn each<T>(
        &self,
        mut source: Source,
        run: impl Fn(Case) -> Result<T, Failure>,
        deliver: impl Fn(T) -> Result<(), Stop>,
    ) -> Status {
        let tensors = self.inputs.as_deref().map(TensorFile::open).transpose()?;
        let mut failures = 0;
        while let Some(text) = source.next_text()? {
            match Case::read(text, tensors.as_ref()).and_then(&run) {
                Ok(result) => deliver(result)?,
                Err(failure) => {
                    failures += 1;
                    print_json(&failure)?;
                    // Whoever redirected the results would not see why the command failed.
                    if !io::stdout().is_terminal() {
                        complain(failure);
                    }
                }
            }
        }
        status(failures)
    }
}
