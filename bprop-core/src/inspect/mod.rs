//! Looking inside: what a rule becomes, what a program runs, where its time goes, and where a NaN comes from.

pub(crate) mod anomaly;
mod dot;
mod drawing;
mod expansion;
mod explain;
mod formulas;
mod listing;
pub(crate) mod marks;
pub(crate) mod place;
pub(crate) mod profile;
mod query;

pub use anomaly::detect_anomalies;
pub use drawing::{Drawing, Stage, draw};
pub use expansion::{Expansion, Operation, Variable};
pub use marks::named;
pub use profile::{Profile, ProfileEntry, profile};
pub use query::RuleQuery;

/// A number of bytes, in the unit that suits it.
fn bytes_text(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) as usize {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * power)) as f64, ["K", "M", "G", "T"][power - 1]),
    }
}

fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The name of each tensor of a call's inputs: `x`, or `xs[1]` in a tuple.
fn input_names(op: crate::primitive::OpRef<'_>) -> Vec<String> {
    let name = |input: &crate::InputDeclaration, index| match input.arity {
        crate::Arity::Tuple => format!("{}[{index}]", input.name),
        _ => input.name.into(),
    };
    op.inputs().flat_map(|(input, at)| (0..at.len()).map(move |index| name(input, index))).collect()
}

/// The name of an output: `out` for the only one, `out.index` for one of several, or `out[1]` in a tuple.
fn output_name(declaration: &crate::Declaration, index: usize) -> String {
    match declaration.output_count() {
        Some(1) => "out".into(),
        Some(_) => format!("out.{}", declaration.outputs[index]),
        None => format!("out[{index}]"),
    }
}
