//! Has `public-api` print each documented item once, with every item named by its public path.

use std::collections::BTreeSet;
use std::path::Path;

use rustdoc_types::{Crate, Id, Impl, ItemEnum, Type};

use crate::Result;
use crate::exports::{Exports, OPEN, is_hidden, is_ours};

/// Auto traits on which no program can sensibly depend, and the hidden types of `Primitive`.
const NOISE: [&str; 5] = ["Freeze for", "Unpin for", "UnwindSafe for", "::Grads = ", "::Parameters<"];

/// A crate whose root holds just its exported items, each named by its public path. A sealed or hidden type is `_`.
fn as_exported(exports: &Exports, at: usize) -> Crate {
    let mut krate = exports.crates[at].clone();
    let is_unnamed =
        |id: Id| krate.paths.get(&id).is_none_or(|known| is_ours(&known.path)) && exports.path((at, id)).is_none();
    krate.index.retain(|_, item| match &item.inner {
        ItemEnum::Impl(Impl { trait_: Some(path), .. }) if is_unnamed(path.id) => false,
        ItemEnum::Impl(Impl { for_: Type::ResolvedPath(path), .. }) if is_unnamed(path.id) => false,
        _ => !is_hidden(item),
    });
    for (&id, summary) in &mut krate.paths {
        match exports.path((at, id)) {
            Some(path) => summary.path = vec![path.into()],
            None if is_ours(&summary.path) => summary.path = vec!["_".into()],
            // `core::ops::function::Fn` is `core::ops::Fn`.
            None if summary.path.len() > 3 => drop(summary.path.drain(2..summary.path.len() - 1)),
            None => {}
        }
    }
    let mut items = Vec::new();
    for (&(_, id), paths) in exports.paths.iter().filter(|(key, _)| key.0 == at) {
        krate.index.entry(id).and_modify(|item| item.name = paths[0].strip_prefix("bprop::").map(Into::into));
        items.push(id);
    }
    krate.index.entry(krate.root).and_modify(|root| {
        root.name = Some("bprop".into());
        root.inner = ItemEnum::Module(rustdoc_types::Module { is_crate: true, items, is_stripped: false });
    });
    krate
}

pub fn list(exports: &Exports, folder: &Path) -> Result<Vec<String>> {
    let (mut lines, file) = (BTreeSet::new(), folder.join("exported.json"));
    for at in 0..exports.crates.len() {
        let krate = as_exported(exports, at);
        std::fs::write(&file, serde_json::to_vec(&krate)?)?;
        let implements_trait = |id| matches!(&krate.index[&id].inner, ItemEnum::Impl(block) if block.trait_.is_some());
        for item in public_api::Builder::from_rustdoc_json(&file).omit_blanket_impls(true).build()?.items() {
            let mut line = item.to_string();
            if line.starts_with("pub struct") && line.ends_with("_)") && line.matches("pub ").count() == 1 {
                // The number of private fields is no part of the API.
                line.truncate(line.rfind('(').unwrap_or(line.len()));
            }
            let is_implied = item.parent_id().is_some_and(implements_trait) && !line.starts_with("pub type");
            if !is_implied && !NOISE.iter().any(|noise| line.contains(noise)) {
                lines.insert(line);
            }
        }
    }
    // The other paths of a released item are among the released names.
    let unreleased = exports.paths.values().filter(|paths| paths[0].starts_with(OPEN));
    lines.extend(unreleased.flat_map(|paths| &paths[1..]).map(|path| format!("pub use {path}")));
    Ok(lines.into_iter().collect())
}
