//! All that a call depends on besides its inputs: one context for each thread.

use std::cell::RefCell;
use std::sync::Arc;

use super::Cache;
use super::captures::Captures;
use super::node::Arena;
use super::trace::Frame;
use crate::Error;
use crate::engine::eager::{Log, RuleBackward, Started};
use crate::place::Place;
use crate::plan::Call;
use crate::rule::expander::Cached;
use crate::scope::{Scope, epoch};
use crate::util::OnExit;

/// Declares the context, and a [`Field`] for each part of it.
macro_rules! context {
    ($($(#[$doc:meta])* $NAME:ident $name:ident: $type:ty = $initial:expr,)*) => {
        struct Context { $($name: RefCell<$type>,)* }
        thread_local!(static CONTEXT: Context = const { Context { $($name: RefCell::new($initial),)* } });
        $($(#[$doc])* pub(crate) const $NAME: Field<$type> = Field(|context| &context.$name);)*
    };
}

context! {
    /// The overrides, the target and the modes.
    SCOPE scope: Scope = Scope::DEFAULT,
    /// Where the call that is being made is written, if not in Rust.
    PLACE place: Place = None,
    /// The graphs that are being traced, the innermost last.
    FRAMES frames: Vec<Frame> = Vec::new(),
    /// What the function that `jit` is tracing has captured.
    CAPTURES captures: Option<Captures> = None,
    /// The values of the nodes of the rules that are being expanded.
    ARENA arena: Arena = Arena::EMPTY,
    /// How many rules are being expanded.
    EXPANDING expanding: usize = 0,
    /// Fails every expansion under way, and those that they would start: a rule may need itself more than once.
    ENDLESS endless: Option<Error> = None,
    /// The eager derivatives that were started here, of which some may have ended.
    LEVELS levels: Vec<Started> = Vec::new(),
    /// Levels up to this id do not record.
    SUSPENDED suspended: u64 = 0,
    /// The calls of the checkpointed function that is running eagerly.
    LOG log: Option<Box<Log>> = None,
    /// How many programs `jit` has compiled.
    COMPILATIONS compilations: usize = 0,
    /// Draws the samples of the checker.
    RANDOM random: fastrand::Rng = fastrand::Rng::with_seed(super::sample::SEED),
    CALLS calls: Cache<Arc<Call>> = Cache::new(8192),
    EXPANSIONS expansions: Cache<Cached> = Cache::new(4096),
    BACKWARDS backwards: Cache<Arc<RuleBackward>> = Cache::new(4096),
}

/// It is valid until the caller returns. `with` around each use would compile several functions for that one.
#[inline]
fn context() -> *const Context {
    CONTEXT.with(|context| &raw const *context)
}

/// One part of this thread's context.
pub(crate) struct Field<T>(fn(&Context) -> &RefCell<T>);

impl<T> Field<T> {
    #[inline(always)]
    pub(crate) fn read<R>(self, read: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the reference ends with this call.
        read(&self.0(unsafe { &*context() }).borrow())
    }

    #[inline(always)]
    pub(crate) fn write<R>(self, write: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the reference ends with this call.
        write(&mut self.0(unsafe { &*context() }).borrow_mut())
    }

    #[inline(always)]
    pub(crate) fn get(self) -> T
    where
        T: Clone,
    {
        self.read(T::clone)
    }

    /// Runs `body` with `value` in this field, and returns what has become of it. A panic restores the field too.
    #[inline]
    pub(crate) fn holding<R>(self, mut value: T, body: impl FnOnce() -> R) -> (R, T) {
        let mut swap = || Self(self.0).write(|field| std::mem::swap(field, &mut value));
        swap();
        let restore = OnExit(swap);
        let result = body();
        drop(restore);
        (result, value)
    }
}

/// Identifies all the settings that a cached plan depends on.
#[inline]
pub(crate) fn stamp() -> u64 {
    SCOPE.read(Scope::stamp) ^ epoch()
}

/// Whether the settings have this stamp, and nothing is being traced, checkpointed or differentiated eagerly.
#[inline]
pub(crate) fn is_at_rest(stamp: u64) -> bool {
    CONTEXT.with(|context| {
        let is_idle = context.frames.borrow().is_empty() && context.log.borrow().is_none();
        is_idle
            && context.scope.borrow().stamp() ^ epoch() == stamp
            && context.levels.borrow().iter().all(Started::has_ended)
    })
}

/// Whether nothing is being traced, checkpointed or watched for anomalies.
#[inline]
pub(crate) fn is_plainly_eager() -> bool {
    CONTEXT.with(|context| {
        context.frames.borrow().is_empty() && context.log.borrow().is_none() && context.scope.borrow().watch().is_none()
    })
}

/// Puts back the settings from before [`Scope::enter`].
struct Entered(Scope);

impl Drop for Entered {
    #[inline(never)]
    fn drop(&mut self) {
        SCOPE.write(|scope| std::mem::swap(scope, &mut self.0));
    }
}

impl Scope {
    /// The settings of this thread.
    pub fn current() -> Self {
        SCOPE.get()
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.stamp() == SCOPE.read(Self::stamp)
    }

    /// Runs `body` under exactly these settings.
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        let _restore = (!self.is_current()).then(|| self.entered());
        body()
    }

    #[inline(never)]
    fn entered(&self) -> Entered {
        Entered(SCOPE.write(|scope| std::mem::replace(scope, self.clone())))
    }

    /// Goes on with a call that was made in this scope: its rules are those of then, whatever is in force now. A
    /// mode for finding faults holds if it did then or does now.
    #[inline]
    pub(crate) fn resume<R>(&self, body: impl FnOnce() -> R) -> R {
        (!self.is_current()).then(|| self.with_present_modes()).as_ref().unwrap_or(self).enter(body)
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
}

/// Runs `body`, whose calls are an engine's own, such as the sum of two gradients. Engines differ in those.
#[inline]
pub fn without_overrides<R>(body: impl FnOnce() -> R) -> R {
    let scope = Scope::current();
    if scope.overrides().is_empty() { scope } else { scope.changed(|settings| settings.overrides.clear()) }.enter(body)
}

/// Runs `body` with no inlining, constant folding, sharing of subexpressions or fusion, to rule the optimiser out
/// as the cause of a fault.
pub fn without_simplification<R>(body: impl FnOnce() -> R) -> R {
    Scope::current().changed(|settings| settings.unsimplified = true).enter(body)
}

/// Undoes [`without_simplification`] for `body`.
pub(crate) fn with_simplification<R>(body: impl FnOnce() -> R) -> R {
    Scope::current().changed(|settings| settings.unsimplified = false).enter(body)
}

/// Runs `body`, whose calls are written at `place`. Errors that come only later, such as anomalies, then say so.
pub fn at_place<R>(place: Arc<str>, body: impl FnOnce() -> R) -> R {
    PLACE.holding(Some(place), body).0
}
