//! Prints the public items in a file of rustdoc's JSON, sorted, one on a line.

use std::collections::BTreeSet;
use std::error::Error;

/// Auto traits on which no program can sensibly depend, and the methods that an `impl` line implies.
const NOISE: [&str; 7] =
    ["Freeze for", "Unpin for", "UnwindSafe for", "::clone(&self)", "::fmt(&self", "::eq(&self", "::hash<"];

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::env::args().nth(1).ok_or("usage: list-api FILE.json")?;
    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
    let lines: BTreeSet<String> = api.items().map(ToString::to_string).collect();
    lines.iter().filter(|line| !NOISE.iter().any(|noise| line.contains(noise))).for_each(|line| println!("{line}"));
    Ok(())
}
