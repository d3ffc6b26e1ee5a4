//! `bprop grad`

use std::fs;
use std::path::{Path, PathBuf};

use bprop::inspect::detect_anomalies;
use bprop::{Result, ensure, error};
use bprop_files::save_tensors;
use clap::Args;

use super::cases::Cases;
use super::output::{Status, print_json};
use crate::case::{Mode, Report};

#[derive(Args)]
pub struct Grad {
    #[command(flatten)]
    cases: Cases,
    /// Which engine runs the cases
    #[arg(long, value_enum, default_value_t = Mode::Eager)]
    mode: Mode,
    /// Write the tensors of the one case into this safetensors file, and print nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Stop a case at its first NaN or infinity, and say where that arose
    #[arg(long)]
    detect_anomalies: bool,
}

impl Grad {
    pub fn run(self) -> Status {
        if self.detect_anomalies { detect_anomalies(|| self.report()) } else { self.report() }
    }

    fn report(&self) -> Status {
        let (source, run) = (self.cases.open()?, |case| Report::of(case, self.mode));
        let Some(path) = &self.out else { return self.cases.each(source, run, |report| print_json(&report)) };
        self.refuse_overwriting_input(path)?;
        let source = source.single()?.ok_or_else(|| error!(Value, "`--out` takes one case, and there are several"))?;
        self.cases.each(source, run, |report| Ok(save_tensors(path, report.named_tensors(), &[])?))
    }

    fn refuse_overwriting_input(&self, out: &Path) -> Result<()> {
        let Ok(target) = fs::canonicalize(out) else { return Ok(()) };
        let mut read = self.cases.file.iter().chain(&self.cases.inputs).flat_map(fs::canonicalize);
        ensure!(read.all(|path| path != target), Value, "{}: `--out` would overwrite an input file", out.display());
        Ok(())
    }
}
