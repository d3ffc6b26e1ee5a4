//! Looking inside: where the time goes.

pub(crate) mod profile;

pub use profile::{Profile, ProfileEntry, profile};

/// A number of bytes, in the unit that suits it.
fn bytes_text(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) as usize {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * power)) as f64, ["K", "M", "G", "T"][power - 1]),
    }
}
