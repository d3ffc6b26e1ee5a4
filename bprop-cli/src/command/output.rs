//! Writing to standard output, standard error and files.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use bprop::Error;
use serde::Serialize;

use crate::case::within;

/// Why a subcommand ended early.
pub enum Stop {
    /// Nothing reads the output any more, which is not a failure.
    ClosedPipe,
    Error(Error),
}

pub type Status = Result<ExitCode, Stop>;

pub fn status(failures: usize) -> Status {
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

fn print_line(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Stop> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| writeln!(out)).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Stop::ClosedPipe,
        _ => within("standard output", error).into(),
    })
}

pub fn print(line: impl Display) -> Result<(), Stop> {
    print_line(|out| write!(out, "{line}"))
}

pub fn print_json(value: &impl Serialize) -> Result<(), Stop> {
    print_line(|out| Ok(serde_json::to_writer(out, value)?))
}

pub fn complain(error: impl Display) {
    // There is nowhere left to report a failure of standard error.
    _ = writeln!(io::stderr(), "bprop: error: {error}");
}
