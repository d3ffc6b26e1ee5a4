//! `bprop list`

use bprop::{Declaration, Source, declarations};
use clap::Args;
use serde::Serialize;

use super::output::{Status, print, print_json, status};

#[derive(Args)]
pub struct List {
    /// Print one array of objects with the keys name, source, reason, file and line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    source: String,
    reason: String,
    file: Option<String>,
    line: Option<u32>,
}

impl Entry {
    fn of(declaration: &Declaration) -> Self {
        let (source, reason, location) = match declaration.resolve() {
            Ok(found) => (found.source(), found.reason().into(), found.handle().map(|rule| rule.location().clone())),
            Err(conflict) => (Source::Missing, conflict.to_string(), None),
        };
        let (file, line) = location.map(|location| (location.file().into(), location.line())).unzip();
        Self { name: declaration.name(), source: source.to_string(), reason, file, line }
    }
}

impl List {
    pub fn run(self) -> Status {
        let entries: Vec<Entry> = declarations().iter().copied().map(Entry::of).collect();
        if self.json {
            return print_json(&entries).and(status(0));
        }
        let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or_default();
        for Entry { name, source, reason, file, line } in entries {
            let place = file.zip(line).map(|(file, line)| format!(" ({file}:{line})")).unwrap_or_default();
            print(format_args!("{name:width$}  {source:8}  {reason}{place}"))?;
        }
        status(0)
    }
}
