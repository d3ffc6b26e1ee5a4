//! A rule, with its primitive's name and its place in the source.

use std::borrow::Cow;
use std::fmt::{self, Debug, Display};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::cache::fresh_id;
use crate::{Argument, Builder, Declaration, Node, Result, Tensor};

/// A line of a source file. It displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLocation {
    file: Cow<'static, str>,
    line: u32,
}

impl SourceLocation {
    /// A line, counted from 1, of the file at this path. This is for the bindings.
    #[doc(hidden)]
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: Cow::Owned(file.into()), line }
    }

    #[doc(hidden)]
    pub const fn of(file: &'static str, line: u32) -> Self {
        Self { file: Cow::Borrowed(file), line }
    }

    /// The path of the file, as its compiler saw it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.line
    }
}

impl Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The function whose derivative a rule is, where that is deliberately not its primitive.
pub type StandIn = fn(&[Tensor]) -> Vec<Tensor>;

type Rule = dyn Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync;

/// A gradient rule. [`#[bprop]`](macro@crate::bprop) makes typed ones, and [`BpropHandle::new`] untyped ones.
///
/// ```
/// # use bprop::{BpropHandle, prelude::*, with_override};
/// let reversed = BpropHandle::new("Identity", |ib| Ok(vec![(-ib.douts()[0]).into()]));
/// let slope = with_override(&reversed, || grad(Tensor::identity)(&Tensor::scalar(5.0)))?;
/// assert_eq!(slope.item::<f64>()?, -1.0);
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone)]
pub struct BpropHandle(Arc<Handle>, Option<Arc<Holders>>);

/// Shared by the copies of a handle that a user holds, and not by those in scopes, which caches keep.
#[derive(Default)]
struct Holders {
    has_overridden: AtomicBool,
}

static RETIREMENTS: AtomicU64 = AtomicU64::new(0);

/// How many overrides can no longer be entered.
pub(crate) fn retirements() -> u64 {
    RETIREMENTS.load(Relaxed)
}

impl Drop for Holders {
    fn drop(&mut self) {
        if *self.has_overridden.get_mut() {
            RETIREMENTS.fetch_add(1, Relaxed);
        }
    }
}

struct Handle {
    holders: Weak<Holders>,
    id: u64,
    name: String,
    /// The one primitive that a typed rule fits, even if another has the same name.
    declaration: Option<&'static Declaration>,
    location: SourceLocation,
    rule: Box<Rule>,
    stand_in: Option<StandIn>,
}

impl BpropHandle {
    /// A rule made at run time for the primitive `name`.
    ///
    /// It returns one gradient for each declared input: a node, a tuple of them for a tuple input, or
    /// [`Argument::None`] for zero. No rule can give a gradient to an input that is declared `no_grad`.
    #[track_caller]
    pub fn new(name: &str, rule: impl Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync + 'static) -> Self {
        let caller = std::panic::Location::caller();
        Self::written_at(SourceLocation::of(caller.file(), caller.line()), name, rule)
    }

    /// [`new`](Self::new) for a rule that stands for code elsewhere, such as in another language.
    #[doc(hidden)]
    pub fn written_at(
        location: SourceLocation,
        name: &str,
        rule: impl Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync + 'static,
    ) -> Self {
        Self::of(name, None, location, Box::new(rule), None)
    }

    pub(super) fn typed(
        declaration: &'static Declaration,
        location: SourceLocation,
        rule: Box<Rule>,
        stand_in: Option<StandIn>,
    ) -> Self {
        Self::of(declaration.name, Some(declaration), location, rule, stand_in)
    }

    fn of(
        name: &str,
        declaration: Option<&'static Declaration>,
        location: SourceLocation,
        rule: Box<Rule>,
        stand_in: Option<StandIn>,
    ) -> Self {
        let (held, id, name) = (Arc::default(), fresh_id(), name.into());
        let handle = Handle { holders: Arc::downgrade(&held), id, name, declaration, location, rule, stand_in };
        Self(Arc::new(handle), Some(held))
    }

    /// The copy that a scope keeps.
    pub(super) fn for_scope(&self) -> Self {
        self.1.iter().for_each(|holders| holders.has_overridden.store(true, Relaxed));
        Self(self.0.clone(), None)
    }

    /// Whether only scopes still have it.
    pub(super) fn is_retired(&self) -> bool {
        self.0.holders.strong_count() == 0
    }

    /// The name of the primitive.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where the rule is written.
    pub fn location(&self) -> &SourceLocation {
        &self.0.location
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn is_typed(&self) -> bool {
        self.0.declaration.is_some()
    }

    pub(crate) fn stand_in(&self) -> Option<StandIn> {
        self.0.stand_in
    }

    pub(super) fn fits(&self, declaration: &Declaration) -> bool {
        self.0.declaration.map_or(self.0.name == declaration.name, |own| std::ptr::eq(own, declaration))
    }

    pub(crate) fn run(&self, call: &Builder) -> Result<Vec<Argument<Node>>> {
        (self.0.rule)(call)
    }
}

impl Debug for BpropHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rule of {} at {}", self.name(), self.location())
    }
}
