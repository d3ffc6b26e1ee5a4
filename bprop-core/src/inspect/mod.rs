//! Looking inside: what a rule becomes, what a program runs, where its time goes, and where a NaN comes from.

mod dot;
mod drawing;
mod expansion;
mod explain;
mod formulas;
mod listing;
mod profile;
mod query;

pub use drawing::{Drawing, Stage, draw};
pub use expansion::{Expansion, Operation, Variable};
pub use profile::{Profile, ProfileEntry, profile};
pub use query::RuleQuery;
#[doc(hidden)]
pub use query::query_of;

use crate::primitive::{input_names, output_name};
pub use crate::rule::anomaly::detect_anomalies;
pub use crate::rule::marks::named;
use crate::util::CollectCold;

/// A number of bytes, in the unit that suits it.
fn bytes_text(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) as usize {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * power)) as f64, ["K", "M", "G", "T"][power - 1]),
    }
}

fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect_cold::<Vec<_>>().join(", ")
}
