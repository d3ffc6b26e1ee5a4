//! Each module of the core knows only those below it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the bottom up. The modules of one line may know each other, which docs/architecture.md explains.
const LAYERS: [&[&str]; 17] = [
    &["util"],
    &["place"],
    &["error"],
    &["interrupt"],
    &["observer"],
    &["scope"],
    &["limits"],
    &["cpu"],
    &["value"],
    &["primitive"],
    &["ir"],
    &["plan"],
    &["operand", "rule", "engine"],
    &["transform"],
    &["check"],
    &["inspect"],
    &["opaque"],
];

/// The code of a module without its comments and its tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let files = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return files.filter(|file| !file.ends_with("tests.rs")).map(|file| code(&file)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The names at the crate's root that some code uses.
fn names_used(code: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for (at, prefix) in code.match_indices("crate::").filter(|&(at, _)| !code[..at].ends_with('$')) {
        match code[at + prefix.len()..].split(';').next().unwrap() {
            group if group.starts_with('{') => names.extend(words(group)),
            path => names.extend(words(path).next()),
        }
    }
    names
}

#[test]
fn no_module_of_the_core_knows_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("bprop-core/src");
    let layer_of = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    let root = code(&source.join("lib.rs"));
    let mut homes = BTreeMap::new();
    for export in root.split("\npub use ").skip(1) {
        let mut names = words(export.split(';').next().unwrap());
        let module = names.next().unwrap();
        homes.extend(names.map(|name| (name, module)));
    }
    let mut edges = 0;
    for path in
        fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("lib.rs"))
    {
        let module = path.file_stem().unwrap().to_str().unwrap();
        let own = layer_of(module).unwrap_or_else(|| panic!("give `{module}` a layer"));
        for name in names_used(&code(&path)) {
            let Some(layer) = layer_of(name).or_else(|| layer_of(homes.get(name)?)) else { continue };
            assert!(layer <= own, "`{module}` uses `crate::{name}`, which lies above it");
            edges += 1;
        }
    }
    assert!(edges > 100, "only {edges} imports were found");
}
