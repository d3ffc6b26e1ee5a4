//! The rules of primitives that another language declares while the program runs. Those have no name in the registry.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::BpropHandle;
use super::handle::{OnComplex, Rule, Terms};
use super::linked::key;
use crate::scope::invalidate_plans;
use crate::util::lock;
use crate::{Declaration, SourceLocation};

/// The `module` of such a declaration.
pub const FOREIGN: &str = "foreign";

static RULES: Mutex<BTreeMap<usize, BpropHandle>> = Mutex::new(BTreeMap::new());

/// An untyped rule for this very primitive. If it `is_own`, it becomes the primitive's native rule.
pub fn foreign_rule(
    declaration: &'static Declaration,
    location: SourceLocation,
    rule: Box<Rule>,
    is_own: bool,
    on_complex: OnComplex,
) -> BpropHandle {
    let terms = Terms { declaration: Some(declaration), is_own, on_complex, ..Terms::default() };
    let handle = BpropHandle::of(declaration.name, location, rule, terms);
    if is_own {
        let _replaced = lock(&RULES).insert(key(declaration), handle.clone());
        invalidate_plans();
    }
    handle
}

pub(super) fn rule_of(declaration: &Declaration) -> Option<BpropHandle> {
    (declaration.module == FOREIGN).then(|| lock(&RULES).get(&key(declaration)).cloned())?
}
