//! The primitive reference in docs/ is what the registry says. `UPDATE_DOCS=1 cargo test reference` rewrites it.

use std::collections::BTreeMap;

use bprop::Declaration;

use crate::snapshots::assert_snapshot;

const INTRODUCTION: &str = "\
# Primitives

This page is generated from the registry: `UPDATE_DOCS=1 cargo test --test suite reference`.

A signature lists inputs, then attributes with their defaults, then outputs. `b?` is optional and `xs...` is a tuple.
Float inputs of one call share a dtype, an index tensor is `i32` or `i64`, and an axis may count from the end.

A Rust method serves tensors and nodes, and leaves the attributes that it does not name at their defaults. To set those,
fill in the primitive's struct and use `call`. In Python, a primitive is a function of `bprop.ops`.
";

/// A doc comment as one line of Markdown, without Rust's links.
fn prose(doc: &str) -> String {
    doc.split_whitespace().collect::<Vec<_>>().join(" ").replace("[`", "`").replace("`]", "`")
}

fn without_gradient(primitive: &Declaration) -> impl Iterator<Item = &str> {
    primitive.inputs().iter().filter(|input| !input.is_differentiable()).map(|input| input.name())
}

fn entry(primitive: &Declaration) -> String {
    assert!(!primitive.doc().trim().is_empty(), "{primitive} has no doc comment");
    let constants: Vec<String> = without_gradient(primitive).map(|name| format!("`{name}`")).collect();
    let mut notes: Vec<String> =
        primitive.attributes().iter().map(|one| format!("- `{}`: {}\n", one.name(), prose(one.doc()))).collect();
    notes.extend((!constants.is_empty()).then(|| format!("- No gradient: {}.\n", constants.join(", "))));
    notes.extend((!primitive.usage.is_empty()).then(|| format!("- In Rust: {}.\n", primitive.usage)));
    let gap = if notes.is_empty() { "" } else { "\n" };
    format!("\n### {}\n\n`{primitive}`\n\n{}\n{gap}{}", primitive.name(), prose(primitive.doc()), notes.concat())
}

#[test]
fn the_reference_is_current() {
    let mut families = BTreeMap::<&str, Vec<&Declaration>>::new();
    for primitive in bprop::declarations() {
        match primitive.module().split("::").collect::<Vec<_>>()[..] {
            ["bprop_core", ..] => families.entry("core").or_default().push(primitive),
            ["bprop_ops", family, ..] => families.entry(family).or_default().push(primitive),
            _ => {}
        }
    }
    let contents: Vec<String> =
        families.iter().map(|(name, all)| format!("[{name}](#{name}) ({})", all.len())).collect();
    let mut page = format!("{INTRODUCTION}\nFamilies: {}.\n", contents.join(", "));
    for (name, primitives) in families {
        page += &format!("\n## {name}\n");
        page.extend(primitives.into_iter().map(entry));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/primitives.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap().lines().eq(page.lines()),
        "{path} is out of date; set UPDATE_DOCS=1"
    );
}

/// A user's rule for a built-in primitive names its inputs and attributes, and each input that is not `no_grad`.
#[test]
fn the_signatures_are_those_of_the_snapshot() {
    let line = |primitive: &&Declaration| match without_gradient(primitive).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => format!("{primitive}\n"),
        names => format!("{primitive} no_grad({names})\n"),
    };
    let built_in = bprop::declarations().iter().filter(|primitive| primitive.module().starts_with("bprop_"));
    assert_snapshot("../api/primitives.txt", &built_in.map(line).collect::<String>());
}
