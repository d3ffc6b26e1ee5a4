//! Compares text with the files in this folder. `UPDATE_SNAPSHOTS=1` writes them instead.

use std::path::Path;

pub fn is_updating() -> bool {
    std::env::var_os("UPDATE_SNAPSHOTS").is_some()
}

/// The text with `N` for the line numbers in Rust files, which move.
pub fn without_line_numbers(text: &str) -> String {
    let mut pieces = text.split(".rs:");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + ".rs:N" + piece.trim_start_matches(|one: char| one.is_ascii_digit()))
}

#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    let found = format!("{}\n", without_line_numbers(text).trim_end());
    if is_updating() {
        std::fs::write(&path, &found).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(found == expected, "{name} differs; if this is right, run again with UPDATE_SNAPSHOTS=1:\n{found}");
}
