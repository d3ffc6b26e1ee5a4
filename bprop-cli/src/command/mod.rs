//! The subcommands and their flags.

mod bench;
mod cases;
mod check;
mod explain;
mod grad;
mod graph;
mod list;
mod output;
mod settings;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use self::output::{Status, Stop};
use self::settings::Settings;

/// Differentiates, times and draws small programs, and lists, explains and checks gradient rules.
#[derive(Parser)]
#[command(name = "bprop", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Print the outputs and gradients of each case in a file
    Grad(WithSettings<grad::Grad>),
    /// Time one step of each case in a file
    Bench(WithSettings<bench::Bench>),
    /// Print the program of each case in a file, its gradient program or its plan
    Graph(WithSettings<graph::Graph>),
    /// Show what a primitive's rule computes, what the tape saves for it, and what fuses
    Explain(WithSettings<explain::Explain>),
    /// Show which rule each primitive has, and why
    List(WithSettings<list::List>),
    /// Check rules against finite differences, forward mode and graph mode
    Check(WithSettings<check::Check>),
}

// A global option of clap would lose an `--allow` before the subcommand to one after it.
#[derive(Args)]
struct WithSettings<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    settings: Settings,
}

impl<T: Args> WithSettings<T> {
    fn run(self, command: fn(T) -> Status) -> Status {
        self.settings.apply(|| command(self.own))
    }
}

/// Runs the command on these arguments, of which the first is the program's name.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let Arguments { command, settings } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    let status = settings.apply(|| match command {
        Command::Grad(command) => command.run(grad::Grad::run),
        Command::Bench(command) => command.run(bench::Bench::run),
        Command::Graph(command) => command.run(graph::Graph::run),
        Command::Explain(command) => command.run(explain::Explain::run),
        Command::List(command) => command.run(list::List::run),
        Command::Check(command) => command.run(check::Check::run),
    });
    match status {
        Ok(code) => code,
        Err(Stop::ClosedPipe) => ExitCode::SUCCESS,
        Err(Stop::Error(error)) => {
            output::complain(error);
            ExitCode::FAILURE
        }
    }
}
