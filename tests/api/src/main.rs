//! Prints the public items in a file of rustdoc's JSON, one on a line.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::env::args().nth(1).ok_or("usage: list-api FILE.json")?;
    print!("{}", public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?);
    Ok(())
}
