//! What the linker collected, indexed once.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::BpropHandle;
use super::handle::Terms;
use crate::error::nearest_names;
use crate::util::{CollectCold, sort_by_key};
use crate::{Argument, Builder, Declaration, Node, Result, SourceLocation, error};

/// The place of a linked rule in the order of resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Tier {
    Native,
    Fallback,
    /// Supersedes both of the others.
    Replace,
}

/// What `#[bprop]` leaves for the linker.
#[doc(hidden)]
pub struct Registration {
    pub declaration: fn() -> &'static Declaration,
    pub tiers: &'static [Tier],
    pub location: SourceLocation,
    pub rule: fn(&Builder) -> Result<Vec<Argument<Node>>>,
    pub stand_in: Option<super::StandIn>,
    pub on_complex: super::OnComplex,
    pub handle: OnceLock<BpropHandle>,
}

inventory::collect!(&'static Registration);

impl Registration {
    pub fn handle(&self) -> BpropHandle {
        let make = || {
            let (declaration, is_own) = ((self.declaration)(), !self.tiers.is_empty());
            let terms = Terms {
                declaration: Some(declaration),
                is_typed: true,
                is_own,
                stand_in: self.stand_in,
                on_complex: self.on_complex,
            };
            BpropHandle::of(declaration.name, self.location.clone(), Box::new(self.rule), terms)
        };
        self.handle.get_or_init(make).clone()
    }
}

struct Index {
    /// By name; of two with one name, a user's comes first.
    declarations: Vec<&'static Declaration>,
    rules: FxHashMap<usize, Vec<&'static Registration>>,
}

pub(super) fn key(declaration: &Declaration) -> usize {
    std::ptr::from_ref(declaration).addr()
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut declarations: Vec<_> = inventory::iter::<&Declaration>().copied().collect_cold();
    declarations.retain(|one| !one.is_internal());
    sort_by_key(&mut declarations, |declaration| (declaration.name, declaration.is_built_in(), &declaration.location));
    let mut rules = FxHashMap::<_, Vec<_>>::default();
    for &registration in inventory::iter::<&Registration> {
        rules.entry(key((registration.declaration)())).or_default().push(registration);
    }
    rules.values_mut().for_each(|found| sort_by_key(found, |registration| &registration.location));
    Index { declarations, rules }
});

/// Every linked primitive, sorted by name.
pub fn declarations() -> &'static [&'static Declaration] {
    &INDEX.declarations
}

/// The linked primitive with exactly this name. A user's wins over a built-in one; two of users' are an error.
pub fn declaration(name: &str) -> Result<&'static Declaration> {
    let all = declarations();
    let mut named = all[all.partition_point(|other| other.name < name)..].iter().take_while(|other| other.name == name);
    match (named.next(), named.next()) {
        (Some(first), Some(second)) if first.is_built_in() == second.is_built_in() => {
            Err(error!(General, "two primitives are named `{name}`, at {} and {}", first.location, second.location))
        }
        (Some(first), _) => Ok(first),
        (None, _) => {
            let hint =
                super::other_name(name).unwrap_or_else(|| nearest_names(name, &mut all.iter().map(|d| d.name), 3));
            Err(error!(Value, "unknown primitive `{name}`{hint}"))
        }
    }
}

/// A primitive's linked rules, after `replace` has had its way.
pub(super) struct LinkedRules {
    pub(super) native: Option<BpropHandle>,
    pub(super) fallback: Option<BpropHandle>,
    pub(super) replaced: bool,
}

pub(super) fn linked_rules(declaration: &Declaration) -> Result<LinkedRules> {
    let in_tier = |tier: Tier, word: &str| {
        let mut found =
            INDEX.rules.get(&key(declaration)).into_iter().flatten().filter(|rule| rule.tiers.contains(&tier));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                Err(error!(General, "two {word} rules, at {} and {}; keep one", first.location, second.location))
            }
            (only, _) => Ok(only.map(|rule| rule.handle())),
        }
    };
    let native = in_tier(Tier::Native, "native")?.or_else(|| super::foreign::rule_of(declaration));
    let fallback = in_tier(Tier::Fallback, "fallback")?;
    Ok(match in_tier(Tier::Replace, "`replace`")? {
        Some(rule) => LinkedRules { native: Some(rule.clone()), fallback: Some(rule), replaced: true },
        None => LinkedRules { native, fallback, replaced: false },
    })
}
