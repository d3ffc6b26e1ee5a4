//! Describes the API of `bprop` from rustdoc's JSON of its crates, made with the hidden items.

mod exports;
mod names;
mod signatures;

use std::path::Path;

use exports::Exports;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let read = |folder| Exports::read(Path::new(folder));
    let lines = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["signatures", folder] => signatures::list(&read(folder)?, Path::new(folder))?,
        ["names", folder] => names::list(&read(folder)?),
        ["changed-names", folder, released] => names::changes(&read(folder)?, &std::fs::read_to_string(released)?),
        _ => return Err("usage: list-api signatures FOLDER | names FOLDER | changed-names FOLDER FILE".into()),
    };
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}
