//! The settings of a thread: overrides, the target, simplification and anomaly detection.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use super::BpropHandle;
use super::policy::epoch;
use crate::inspect::anomaly::Watch;
use crate::primitive::choose;
use crate::{AttributeValue, Declaration, Error, Result};

/// A named profile that selects the passes applied while a rule is emitted. Every target runs on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// No rewrites.
    #[default]
    Cpu,
    /// The rewrites that MindSpore applies for Ascend devices.
    Ascend,
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok([Self::Cpu, Self::Ascend][choose(&["cpu", "ascend"], &AttributeValue::Text(name.into()))?])
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Default)]
struct Settings {
    /// The innermost comes last.
    overrides: Vec<BpropHandle>,
    target: Target,
    unsimplified: bool,
    watch: Option<Watch>,
    /// Equal for equal settings, so that entering a scope again finds its cached plans. Odd if there is a watch.
    stamp: u64,
}

/// The settings in force at some moment, which can be entered again later. Empty outside every scope.
#[derive(Clone, Default)]
pub(crate) struct Scope(Option<Arc<Settings>>);

thread_local! {
    static CURRENT: RefCell<Scope> = const { RefCell::new(Scope(None)) };
    static STAMP: Cell<u64> = const { Cell::new(0) };
}

/// Identifies all the settings that a cached plan depends on.
#[inline]
pub(crate) fn stamp() -> u64 {
    STAMP.get() ^ epoch()
}

/// Whether anomalies are being detected on this thread.
#[inline]
pub fn is_watching() -> bool {
    STAMP.get() & 1 == 1
}

impl Scope {
    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Runs `body` under these settings. An empty scope leaves the present ones.
    pub(crate) fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Scope);
        impl Drop for Restore {
            fn drop(&mut self) {
                std::mem::take(&mut self.0).install();
            }
        }
        let _restore = self.0.is_some().then(|| Restore(self.clone().install()));
        body()
    }

    fn install(self) -> Self {
        STAMP.set(self.stamp());
        CURRENT.replace(self)
    }

    /// Puts these settings in force until others are. The default ones leave no scope behind.
    pub(crate) fn install_if_needed(self) {
        let is_needed = |own: &Arc<Settings>| {
            !own.overrides.is_empty() || own.target != Target::Cpu || own.unsimplified || own.watch.is_some()
        };
        Self(self.0.filter(is_needed)).install();
    }

    /// The present settings with another watch.
    pub(crate) fn watching(watch: Option<Watch>) -> Self {
        Self::changed(|settings| settings.watch = watch)
    }

    pub(crate) fn watch(&self) -> Option<&Watch> {
        self.0.as_ref()?.watch.as_ref()
    }

    fn changed(change: impl FnOnce(&mut Settings)) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let mut settings = Self::current().0.as_deref().cloned().unwrap_or_default();
        change(&mut settings);
        let overrides: Vec<_> = settings.overrides.iter().map(BpropHandle::id).collect();
        let identity = (overrides, settings.target, settings.unsimplified, &settings.watch);
        settings.stamp = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity) << 1;
        settings.stamp |= u64::from(settings.watch.is_some());
        Self(Some(Arc::new(settings)))
    }

    pub(crate) fn stamp(&self) -> u64 {
        self.0.as_ref().map_or(0, |settings| settings.stamp)
    }

    pub(super) fn override_of(&self, declaration: &Declaration) -> Option<BpropHandle> {
        self.0.as_ref()?.overrides.iter().rfind(|handle| handle.fits(declaration)).cloned()
    }

    pub(crate) fn target(&self) -> Target {
        self.0.as_ref().map_or_else(Target::default, |settings| settings.target)
    }

    pub(crate) fn simplifies(&self) -> bool {
        self.0.as_ref().is_none_or(|settings| !settings.unsimplified)
    }
}

/// Runs `body` with `handle` as its primitive's rule, on this thread and whatever the policy says.
///
/// The rule of a call is the one in force when the call is made, not when the backward pass reaches it.
///
/// ```
/// # use bprop::prelude::*;
/// #[bprop("Round", scoped)]
/// fn straight_through(dout: Node) -> Grads {
///     Grads { x: dout }
/// }
///
/// let slope = bprop::with_override(&straight_through(), || grad(Tensor::round)(&Tensor::scalar(0.3)))?;
/// assert_eq!(slope.item::<f64>()?, 1.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn with_override<R>(handle: &BpropHandle, body: impl FnOnce() -> R) -> R {
    Scope::changed(|settings| settings.overrides.push(handle.clone())).enter(body)
}

/// Starts an override on this thread, for a language whose scopes are not closures. [`pop_override`] ends it.
pub fn push_override(handle: &BpropHandle) {
    Scope::changed(|settings| settings.overrides.push(handle.clone())).install();
}

/// Ends the innermost override by `handle` on this thread, even if later ones are still in force.
pub fn pop_override(handle: &BpropHandle) {
    let scope = Scope::changed(|settings| {
        let position = settings.overrides.iter().rposition(|other| other.id() == handle.id());
        position.map(|position| settings.overrides.remove(position));
    });
    scope.install_if_needed();
}

/// Runs `body` with the passes of `target`, on this thread.
pub fn with_target<R>(target: Target, body: impl FnOnce() -> R) -> R {
    Scope::changed(|settings| settings.target = target).enter(body)
}

/// Runs `body` with no inlining, constant folding, sharing of subexpressions or fusion, to rule the optimiser out
/// as the cause of a fault.
pub fn without_simplification<R>(body: impl FnOnce() -> R) -> R {
    Scope::changed(|settings| settings.unsimplified = true).enter(body)
}

/// Undoes [`without_simplification`] for `body`.
pub(crate) fn with_simplification<R>(body: impl FnOnce() -> R) -> R {
    if Scope::current().simplifies() {
        body()
    } else {
        Scope::changed(|settings| settings.unsimplified = false).enter(body)
    }
}
