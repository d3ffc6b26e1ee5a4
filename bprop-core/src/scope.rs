//! The settings under which a call is made, and the stamps by which caches tell them apart.

use std::any::Any;
use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use crate::place::{Caller, Place};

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

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The call of the user's that is being made or differentiated.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Watch {
    pub(crate) caller: Caller,
    pub(crate) place: Place,
    /// Its primitive, while one of that primitive's rules or its composition is at work.
    pub(crate) inside: Option<&'static str>,
    /// Whether the next rule is expanded only to be transposed, so that its results are no gradients.
    pub(crate) transposing: bool,
}

/// A rule in a scope. Only the registry knows what a rule is.
#[derive(Clone)]
pub(crate) struct Override {
    pub(crate) id: u64,
    pub(crate) rule: Arc<dyn Any + Send + Sync>,
    pub(crate) holders: Weak<Holders>,
}

/// Shared by the copies of a rule that a user holds, and not by those in scopes, which caches keep.
#[derive(Default)]
pub(crate) struct Holders {
    pub(crate) has_overridden: AtomicBool,
}

impl Drop for Holders {
    fn drop(&mut self) {
        RETIREMENTS.fetch_add(u64::from(*self.has_overridden.get_mut()), Ordering::Relaxed);
    }
}

static EPOCH: AtomicU64 = AtomicU64::new(0);
static RETIREMENTS: AtomicU64 = AtomicU64::new(0);

/// Counts the changes of the process's settings.
#[inline]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Ordering::Acquire)
}

/// Makes every thread resolve and compile anew.
pub fn invalidate_plans() {
    EPOCH.fetch_add(1, Ordering::Release);
}

/// Counts the overrides that can no longer be entered.
pub(crate) fn retirements() -> u64 {
    RETIREMENTS.load(Ordering::Relaxed)
}

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The innermost comes last.
    pub(crate) overrides: Vec<Override>,
    pub(crate) target: Target,
    pub(crate) unsimplified: bool,
    strong_zeros: bool,
    /// There is one while anomalies are detected.
    pub(crate) watch: Option<Watch>,
    stamp: u64,
}

/// The settings in force at some moment, which can be entered again later.
#[derive(Clone, Default)]
pub struct Scope(Option<Arc<Settings>>);

impl Scope {
    pub(crate) const DEFAULT: Self = Self(None);

    pub(crate) fn changed(&self, change: impl FnOnce(&mut Settings)) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let mut settings = self.0.as_deref().cloned().unwrap_or_default();
        change(&mut settings);
        let overrides: Vec<_> = settings.overrides.iter().map(|one| one.id).collect();
        let identity = (overrides, settings.target, settings.unsimplified, settings.strong_zeros, &settings.watch);
        if identity == (Vec::new(), Target::default(), false, false, &None) {
            return Self::DEFAULT;
        }
        settings.stamp = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity);
        Self(Some(Arc::new(settings)))
    }

    /// Equal for equal settings, and 0 for the default ones.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.0.as_ref().map_or(0, |settings| settings.stamp)
    }

    pub(crate) fn overrides(&self) -> &[Override] {
        self.0.as_ref().map_or(&[], |settings| &settings.overrides)
    }

    pub(crate) fn target(&self) -> Target {
        self.0.as_ref().map_or_else(Target::default, |settings| settings.target)
    }

    pub(crate) fn simplifies(&self) -> bool {
        self.0.as_ref().is_none_or(|settings| !settings.unsimplified)
    }

    #[inline]
    pub(crate) fn watch(&self) -> Option<&Watch> {
        self.0.as_ref()?.watch.as_ref()
    }

    pub(crate) fn watching(&self, watch: Option<Watch>) -> Self {
        self.changed(|settings| settings.watch = watch)
    }

    /// Whether anomalies are detected.
    #[inline]
    pub fn detects_anomalies(&self) -> bool {
        self.watch().is_some()
    }

    /// These settings, with anomalies being detected or not.
    pub fn detecting_anomalies(&self, on: bool) -> Self {
        self.watching(on.then(Watch::default))
    }

    /// Whether a zero `dout` stops an infinite or NaN slope.
    pub fn has_strong_zeros(&self) -> bool {
        self.0.as_ref().is_some_and(|settings| settings.strong_zeros)
    }

    /// These settings, with strong zeros or without.
    pub fn with_strong_zeros(&self, on: bool) -> Self {
        self.changed(|settings| settings.strong_zeros = on)
    }

    /// Whether it has an override that nobody can enter any more.
    pub(crate) fn is_retired(&self) -> bool {
        self.overrides().iter().any(|one| one.holders.strong_count() == 0)
    }
}
