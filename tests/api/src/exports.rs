//! Follows the re-exports of `bprop` through its crates, which rustdoc's JSON leaves unresolved.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, ItemKind, Module};

const CRATES: [&str; 6] = ["bprop", "bprop_core", "bprop_macros", "bprop_onnx", "bprop_ops", "bprop_python"];

/// The module that takes new names.
pub const OPEN: &str = "bprop::v2";

/// An item, as the position of its crate and its id there.
pub type Key = (usize, Id);

#[derive(Default)]
pub struct Exports {
    pub crates: Vec<Crate>,
    /// The names that a glob import of each documented module brings.
    pub modules: BTreeMap<String, BTreeSet<String>>,
    /// The documented paths of each item that is not a module, the plainest first.
    pub paths: HashMap<Key, Vec<String>>,
    definitions: HashMap<(Vec<String>, ItemKind), Key>,
}

pub fn is_hidden(item: &Item) -> bool {
    item.attrs.iter().any(|attribute| matches!(attribute, Attribute::Other(text) if text.contains("doc(hidden)")))
}

pub fn is_ours(path: &[String]) -> bool {
    CRATES.contains(&path[0].as_str())
}

impl Exports {
    pub fn read(folder: &Path) -> crate::Result<Self> {
        let mut this = Self::default();
        for (at, name) in CRATES.into_iter().enumerate() {
            let file = folder.join(name).with_extension("json");
            let json = std::fs::read(&file).map_err(|error| format!("{}: {error}", file.display()))?;
            let krate: Crate = serde_json::from_slice(&json)?;
            for (&id, summary) in krate.paths.iter().filter(|(_, summary)| summary.crate_id == 0) {
                // A derive macro has one id among the paths, and another among the items.
                let by_name = || krate.index.values().find(|item| item.name.as_ref() == summary.path.last());
                let id = (summary.kind == ItemKind::ProcDerive).then(by_name).flatten().map_or(id, |item| item.id);
                this.definitions.insert((summary.path.clone(), summary.kind), (at, id));
            }
            this.crates.push(krate);
        }
        this.enter((0, this.crates[0].root), "bprop");
        for paths in this.paths.values_mut() {
            paths.sort_by_key(|path| (path.starts_with(OPEN), path.contains("::prelude::"), path.len(), path.clone()));
            paths.dedup();
        }
        Ok(this)
    }

    pub fn item(&self, (at, id): Key) -> Option<&Item> {
        self.crates[at].index.get(&id)
    }

    /// The item that a crate refers to, in the crate that defines it.
    pub fn definition(&self, (at, id): Key) -> Option<Key> {
        match self.crates[at].paths.get(&id) {
            Some(summary) if summary.crate_id != 0 => {
                self.definitions.get(&(summary.path.clone(), summary.kind)).copied()
            }
            _ => Some((at, id)),
        }
    }

    /// The path by which users know the item that a crate refers to.
    pub fn path(&self, key: Key) -> Option<&str> {
        Some(&self.paths.get(&self.definition(key)?)?[0])
    }

    fn enter(&mut self, module: Key, path: &str) {
        let Some(ItemEnum::Module(Module { items, .. })) = self.item(module).map(|item| &item.inner) else { return };
        for key in items.iter().map(|&id| (module.0, id)).collect::<Vec<_>>() {
            let Some(item) = self.item(key).cloned() else { continue };
            let is_documented = !is_hidden(&item);
            match (item.inner, item.name) {
                (ItemEnum::Use(import), _) => match import.id.and_then(|id| self.definition((key.0, id))) {
                    Some(source) if import.is_glob => self.enter(source, path),
                    source => self.export(source.filter(|_| is_documented), path, import.name),
                },
                (_, Some(name)) => self.export(Some(key), path, name),
                (_, None) => {}
            }
        }
    }

    fn export(&mut self, key: Option<Key>, module: &str, name: String) {
        let path = format!("{module}::{name}");
        self.modules.entry(module.into()).or_default().insert(name);
        let Some((key, item)) = key.and_then(|key| Some((key, self.item(key)?))) else { return };
        match &item.inner {
            _ if is_hidden(item) => {}
            // To rustdoc, the export of a macro or function is also one of a private module of that name.
            ItemEnum::Module(module) if module.is_stripped => {}
            ItemEnum::Module(_) => self.enter(key, &path),
            _ => self.paths.entry(key).or_default().push(path),
        }
    }
}
