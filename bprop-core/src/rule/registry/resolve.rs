//! The five steps that choose a primitive's rule.

use std::fmt::{self, Display};

use super::linked::linked_rules;
use super::policy::{Standing, python_bprop, standing};
use super::{BpropHandle, FOREIGN, declaration};
use crate::scope::Scope;
use crate::{Declaration, Result, error};

/// What gives a pair of kernels its higher derivatives.
pub(crate) const COMPOSE_ADVICE: &str =
    "add a `compose` function beside the `kernel` of the primitive whose rule calls it";

/// The step at which a primitive's rule is found. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The innermost [`with_override`](crate::with_override) of this thread.
    Override,
    /// The `#[bprop]` rule.
    Native,
    /// The Python bprop.
    Python,
    /// The `#[bprop(.., fallback)]` rule.
    Fallback,
    /// No input has a gradient, so no rule is needed.
    None,
    /// There is no rule: a gradient that depends on this primitive is an error.
    Missing,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Which rule a primitive has now, on this thread, and why.
#[derive(Clone, Debug)]
pub struct Resolution {
    name: &'static str,
    source: Source,
    handle: Option<BpropHandle>,
    reason: String,
}

impl Resolution {
    /// The step that applies.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The rule, unless the source is [`Source::None`] or [`Source::Missing`].
    pub fn handle(&self) -> Option<&BpropHandle> {
        self.handle.as_ref()
    }

    /// Why this step applies, as a phrase.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The rule, or the deferred error.
    pub(crate) fn into_handle(self) -> Result<BpropHandle> {
        self.handle.ok_or_else(|| error!(General, "no gradient rule: {}", self.reason).within(self.name, None))
    }
}

/// Finds the rule of the primitive `name`. An unknown name, or two rules in one tier, is an error.
///
/// ```
/// # use bprop::{Source, allow, resolve};
/// assert_eq!(resolve("Eigh")?.source(), Source::Fallback);
/// allow("Eigh")?;
/// assert_eq!(resolve("Eigh")?.source(), Source::Native);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn resolve(name: &str) -> Result<Resolution> {
    declaration(name)?.resolve()
}

impl Declaration {
    /// Finds this primitive's rule, as [`resolve`] does by name.
    pub fn resolve(&self) -> Result<Resolution> {
        resolve_declared(self)
    }
}

pub(crate) fn resolve_declared(declaration: &Declaration) -> Result<Resolution> {
    let name = declaration.name;
    let found = |source, handle, reason: &str| Ok(Resolution { name, source, handle, reason: reason.into() });
    if !declaration.is_differentiable() {
        return found(Source::None, None, "no input has a gradient");
    }
    if let Some(handle) = Scope::current().override_of(declaration) {
        return found(Source::Override, Some(handle), "an override is in scope");
    }
    let (rules, standing) = (linked_rules(declaration).map_err(|error| error.within(name, None))?, standing(name));
    if rules.native.is_some() && standing.may_expand() {
        let reason = match standing {
            Standing::Allowed => "allowed, though blacklisted",
            _ if rules.replaced => "marked `replace`",
            _ => "registered",
        };
        return found(Source::Native, rules.native, reason);
    }
    let reason = match standing {
        Standing::OptedOut { by } => format!("opted out by {by}"),
        Standing::Blacklisted => "blacklisted".into(),
        _ => "no native rule".into(),
    };
    if let Some(handle) = python_bprop(name).filter(|handle| handle.fits(declaration)) {
        found(Source::Python, Some(handle), &reason)
    } else if rules.fallback.is_some() {
        found(Source::Fallback, rules.fallback, &reason)
    } else if rules.native.is_some() || matches!(standing, Standing::OptedOut { .. }) {
        found(Source::Missing, None, &format!("{reason}, and there is no Python bprop or fallback"))
    } else {
        let (missing, write) = match declaration.module {
            FOREIGN => ("none is given", format!("write one under `@{name}.rule`")),
            _ => (
                "none is linked",
                format!("write one with `#[bprop(\"{name}\")]`, or link its crate with `use that_crate as _;`"),
            ),
        };
        found(Source::Missing, None, &format!("{missing}; {write}. If it is a backward kernel, {COMPOSE_ADVICE}"))
    }
}

/// Whether the rule in force came with the primitive, and is its derivative.
pub(crate) fn has_own_rule(declaration: &Declaration) -> bool {
    let is_own = |found: Resolution| {
        matches!(found.source, Source::Native | Source::Fallback)
            && found.handle.is_some_and(|rule| rule.is_derivative())
    };
    linked_rules(declaration).is_ok_and(|rules| !rules.replaced) && resolve_declared(declaration).is_ok_and(is_own)
}

/// A primitive's linked rule whatever the policy says, with which a linear use of it is transposed.
pub(crate) fn own_rule(declaration: &Declaration) -> Result<BpropHandle> {
    let rules = linked_rules(declaration).map_err(|error| error.within(declaration.name, None))?;
    rules.native.or(rules.fallback).map_or_else(|| resolve_declared(declaration)?.into_handle(), Ok)
}

/// The Python bprop of a primitive, if one is registered while the native rule runs.
pub(crate) fn dormant_python_bprop(declaration: &Declaration) -> Option<BpropHandle> {
    let is_native = resolve_declared(declaration).is_ok_and(|found| found.source == Source::Native);
    python_bprop(declaration.name).filter(|handle| is_native && handle.fits(declaration))
}
