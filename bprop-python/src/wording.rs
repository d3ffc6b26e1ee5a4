//! The core's messages, as a user of Python needs them.

use bprop::Error;

/// Advice that names what only Rust has, and what stands for that in Python.
const TRANSLATIONS: [(&str, &str); 9] = [
    ("`limits::set_call_depth`", "`bprop.limits.set_call_depth`"),
    ("`limits::set_tensor_bytes`", "`bprop.limits.set_tensor_bytes`"),
    ("one with `random_key`", "one with `bprop.random.key`"),
    ("with `to_dense`", "with `ops.ToDense`"),
    ("use `stop_gradient`", "use `ops.StopGradient`"),
    ("; mark it as frozen", "; leave it out of the tree"),
    ("which `sum_to` makes", "over the axes that were broadcast"),
    ("with `#[bprop(", "with `@bprop.register("),
    (")]`, or link its crate with `use that_crate as _;`", ")`"),
];

pub fn message_of(error: &Error) -> String {
    let translated = |message: String, (rust, python): &(&str, &str)| message.replace(rust, python);
    without_own_lines(&TRANSLATIONS.iter().fold(error.to_string(), translated))
}

/// Drops each `(called at FILE:LINE)` that points into this library's Rust.
fn without_own_lines(message: &str) -> String {
    const OPENING: &str = " (called at ";
    let is_own = |place: &str| {
        let crates = ["bprop-core", "bprop-onnx", "bprop-ops", "bprop-python", "src/training", "src/wheel"];
        place.contains(".rs:") && crates.iter().any(|name| place.contains(name))
    };
    let mut parts = message.split(OPENING);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.split_once(')') {
        Some((place, rest)) if is_own(place) => text + rest,
        _ => text + OPENING + part,
    })
}
