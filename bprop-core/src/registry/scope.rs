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
pub struct Scope(Option<Arc<Settings>>);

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
    /// The settings of this thread.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Runs `body` under exactly these settings.
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Scope);
        impl Drop for Restore {
            fn drop(&mut self) {
                std::mem::take(&mut self.0).install();
            }
        }
        let _restore = (self.stamp() != STAMP.get()).then(|| Restore(self.clone().install()));
        body()
    }

    /// Goes on with a call that was made in this scope: its rules are those of then, whatever is in force now. A
    /// mode for finding faults holds if it did then or does now.
    #[inline]
    pub(crate) fn resume<R>(&self, body: impl FnOnce() -> R) -> R {
        (self.stamp() != STAMP.get()).then(|| self.with_present_modes()).as_ref().unwrap_or(self).enter(body)
    }

    fn with_present_modes(&self) -> Self {
        let present = Self::current();
        if present.simplifies() && present.watch().is_none() {
            return self.clone();
        }
        self.changed(|settings| {
            settings.unsimplified |= !present.simplifies();
            settings.watch = settings.watch.take().or_else(|| present.watch().cloned());
        })
    }

    fn install(self) -> Self {
        STAMP.set(self.stamp());
        CURRENT.replace(self)
    }

    /// These settings, with `handle` as the innermost override.
    pub fn overriding(&self, handle: &BpropHandle) -> Self {
        self.changed(|settings| settings.overrides.push(handle.for_scope()))
    }

    /// These settings without the innermost override by `handle`, even if later ones stay.
    pub fn without(&self, handle: &BpropHandle) -> Self {
        self.changed(|settings| {
            let position = settings.overrides.iter().rposition(|other| other.id() == handle.id());
            position.map(|position| settings.overrides.remove(position));
        })
    }

    /// These settings, with anomalies being detected or not.
    pub fn detecting_anomalies(&self, on: bool) -> Self {
        self.watching(on.then(Watch::default))
    }

    pub(crate) fn watching(&self, watch: Option<Watch>) -> Self {
        self.changed(|settings| settings.watch = watch)
    }

    /// Whether anomalies are detected.
    pub fn detects_anomalies(&self) -> bool {
        self.watch().is_some()
    }

    pub(crate) fn watch(&self) -> Option<&Watch> {
        self.0.as_ref()?.watch.as_ref()
    }

    fn changed(&self, change: impl FnOnce(&mut Settings)) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let mut settings = self.0.as_deref().cloned().unwrap_or_default();
        change(&mut settings);
        let overrides: Vec<_> = settings.overrides.iter().map(BpropHandle::id).collect();
        let identity = (overrides, settings.target, settings.unsimplified, &settings.watch);
        if identity == (Vec::new(), Target::default(), false, &None) {
            return Self(None);
        }
        settings.stamp = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity) << 1;
        settings.stamp |= u64::from(settings.watch.is_some());
        Self(Some(Arc::new(settings)))
    }

    /// Equal for equal settings, and 0 for the default ones.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.0.as_ref().map_or(0, |settings| settings.stamp)
    }

    /// Whether it has an override that nobody can enter any more.
    pub(crate) fn is_retired(&self) -> bool {
        self.0.iter().flat_map(|settings| &settings.overrides).any(BpropHandle::is_retired)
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
/// The rule of a call is the one in force when the call is made, not when the backward pass reaches it. The calls
/// that this rule makes count as made at that moment too.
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
    Scope::current().overriding(handle).enter(body)
}

/// Runs `body`, whose calls are an engine's own, such as the sum of two gradients. Engines differ in those.
#[inline]
pub fn without_overrides<R>(body: impl FnOnce() -> R) -> R {
    if STAMP.get() == 0 { body() } else { Scope::current().changed(|settings| settings.overrides.clear()).enter(body) }
}

/// Runs `body` with the passes of `target`, on this thread.
pub fn with_target<R>(target: Target, body: impl FnOnce() -> R) -> R {
    Scope::current().changed(|settings| settings.target = target).enter(body)
}

/// Runs `body` with no inlining, constant folding, sharing of subexpressions or fusion, to rule the optimiser out
/// as the cause of a fault.
pub fn without_simplification<R>(body: impl FnOnce() -> R) -> R {
    Scope::current().changed(|settings| settings.unsimplified = true).enter(body)
}

/// Undoes [`without_simplification`] for `body`.
pub(crate) fn with_simplification<R>(body: impl FnOnce() -> R) -> R {
    if Scope::current().simplifies() {
        body()
    } else {
        Scope::current().changed(|settings| settings.unsimplified = false).enter(body)
    }
}
