//! The names that could capture a user's: those in a released module, and the members of a released type or trait.

use std::collections::{BTreeMap, BTreeSet};

use rustdoc_types::{Enum, GenericBound, ItemEnum, Struct};

use crate::exports::{Exports, Key, OPEN};

/// What a method call or a path finds on an item before it looks at the user's traits. Hidden members count, and so do
/// those of a sealed supertrait.
fn members(exports: &Exports, key @ (at, _): Key) -> Vec<String> {
    let names = |ids: &[_]| ids.iter().filter_map(|&id| exports.item((at, id))?.name.clone()).collect::<Vec<_>>();
    match exports.item(key).map(|item| &item.inner) {
        Some(ItemEnum::Struct(Struct { impls, .. }) | ItemEnum::Enum(Enum { impls, .. })) => {
            impls.iter().flat_map(|&id| members(exports, (at, id))).collect()
        }
        Some(ItemEnum::Impl(block)) if block.trait_.is_none() => names(&block.items),
        Some(ItemEnum::Trait(definition)) => {
            let supertraits = definition.bounds.iter().filter_map(|bound| match bound {
                GenericBound::TraitBound { trait_, .. } => exports.definition((at, trait_.id)),
                _ => None,
            });
            let unlisted = supertraits.filter(|&key| exports.path(key).is_none_or(|path| path.starts_with(OPEN)));
            unlisted.flat_map(|key| members(exports, key)).chain(names(&definition.items)).collect()
        }
        _ => Vec::new(),
    }
}

fn scopes(exports: &Exports) -> BTreeMap<String, BTreeSet<String>> {
    let mut scopes = exports.modules.clone();
    for (&key, paths) in &exports.paths {
        scopes.entry(paths[0].clone()).or_default().extend(members(exports, key));
    }
    for (scope, names) in &mut scopes {
        names.retain(|name| !name.starts_with("__") && !format!("{scope}::{name}").starts_with(OPEN));
    }
    scopes.retain(|_, names| !names.is_empty());
    scopes
}

/// A line for each module, type or trait: its path, and then its names.
pub fn list(exports: &Exports) -> Vec<String> {
    let line = |(scope, names): (String, BTreeSet<_>)| format!("{scope} {}", Vec::from_iter(names).join(" "));
    scopes(exports).into_iter().map(line).collect()
}

/// What is new since `released`, an earlier [`list`], and what a module has lost. A type may lose a hidden member.
pub fn changes(exports: &Exports, released: &str) -> Vec<String> {
    let pairs = |lines: Vec<&str>| -> BTreeSet<(String, String)> {
        let scopes = lines.into_iter().filter_map(|line| line.split_once(' '));
        scopes.flat_map(|(scope, names)| names.split(' ').map(move |name| (scope.into(), name.into()))).collect()
    };
    let (before, now) = (pairs(released.lines().collect()), pairs(list(exports).iter().map(String::as_str).collect()));
    let new = now.difference(&before).map(|(scope, name)| format!("{scope}::{name} is new: move it to {OPEN}"));
    let lost = before.difference(&now).filter(|(scope, _)| exports.modules.contains_key(scope));
    new.chain(lost.map(|(scope, name)| format!("{scope}::{name} is gone"))).collect()
}
