//! `bprop graph`

use clap::{Args, ValueEnum};

use super::cases::Cases;
use super::output::{Status, print};
use crate::case::{Case, Shown};

#[derive(Args)]
pub struct Graph {
    #[command(flatten)]
    cases: Cases,
    /// What to print
    #[arg(long, value_enum, default_value_t = Shown::Program)]
    show: Shown,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One call on each line
    Text,
    /// Graphviz's language, for `dot -Tpng`
    Dot,
}

impl Graph {
    pub fn run(self) -> Status {
        let run = |case: Case| case.drawing(self.show).map_err(|error| case.failure(error));
        self.cases.each(self.cases.open()?, run, |drawing| match self.format {
            Format::Text => print(drawing),
            Format::Dot => print(drawing.dot()),
        })
    }
}
