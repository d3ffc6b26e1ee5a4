//! A rule, with its primitive's name and its place in the source.

use std::fmt::{self, Debug};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use crate::scope::{Holders, Override, Scope};
use crate::util::fresh_id;
use crate::{Argument, Builder, Declaration, Node, Result, SourceLocation, Tensor};

/// The function whose derivative a rule is, where that is deliberately not its primitive.
pub type StandIn = fn(&[Tensor]) -> Vec<Tensor>;

pub(super) type Rule = dyn Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync;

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

struct Handle {
    holders: Weak<Holders>,
    id: u64,
    name: String,
    location: SourceLocation,
    rule: Box<Rule>,
    terms: Terms,
}

/// What is known of a rule besides its name.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// The one primitive that it fits, even if another has the same name.
    pub(super) declaration: Option<&'static Declaration>,
    pub(super) is_typed: bool,
    /// Whether it is a primitive's own rule, and not one that takes the place of that for a while.
    pub(super) is_own: bool,
    pub(super) stand_in: Option<StandIn>,
    pub(super) on_complex: OnComplex,
}

/// What a rule says about complex numbers.
#[doc(hidden)]
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OnComplex {
    #[default]
    Refuses,
    /// It is the real rule, so the engines add the conjugates.
    Holomorphic,
    /// It has its conjugates.
    Conjugates,
}

impl BpropHandle {
    /// A rule made at run time for the primitive `name`.
    ///
    /// It returns one gradient for each declared input: a node, a tuple of them for a tuple input, or
    /// [`Argument::None`] for zero. No rule can give a gradient to an input that is declared `no_grad`.
    #[track_caller]
    pub fn new(name: &str, rule: impl Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync + 'static) -> Self {
        let caller = std::panic::Location::caller();
        Self::written_at(SourceLocation::of(caller.file(), caller.line()), name, rule, OnComplex::Refuses)
    }

    /// [`new`](Self::new) for a rule that stands for code elsewhere, such as in another language.
    #[doc(hidden)]
    pub fn written_at(
        location: SourceLocation,
        name: &str,
        rule: impl Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync + 'static,
        on_complex: OnComplex,
    ) -> Self {
        Self::of(name, location, Box::new(rule), Terms { on_complex, ..Terms::default() })
    }

    pub(super) fn of(name: &str, location: SourceLocation, rule: Box<Rule>, terms: Terms) -> Self {
        let (held, id, name) = (Arc::default(), fresh_id(), name.into());
        Self(Arc::new(Handle { holders: Arc::downgrade(&held), id, name, location, rule, terms }), Some(held))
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
        self.0.terms.is_typed
    }

    /// Whether it claims to be the derivative of its primitive.
    pub(crate) fn is_derivative(&self) -> bool {
        self.0.terms.is_own && self.stand_in().is_none()
    }

    pub(crate) fn stand_in(&self) -> Option<StandIn> {
        self.0.terms.stand_in
    }

    pub(crate) fn on_complex(&self) -> OnComplex {
        self.0.terms.on_complex
    }

    pub(super) fn fits(&self, declaration: &Declaration) -> bool {
        self.0.terms.declaration.map_or(self.0.name == declaration.name, |own| std::ptr::eq(own, declaration))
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

impl Scope {
    /// These settings, with `handle` as the innermost override.
    pub fn overriding(&self, BpropHandle(rule, held): &BpropHandle) -> Self {
        held.iter().for_each(|holders| holders.has_overridden.store(true, Relaxed));
        let added = Override { id: rule.id, rule: rule.clone(), holders: rule.holders.clone() };
        self.changed(|settings| settings.overrides.push(added))
    }

    /// These settings without the innermost override by `handle`, even if later ones stay.
    pub fn without(&self, handle: &BpropHandle) -> Self {
        let position = self.overrides().iter().rposition(|other| other.id == handle.id());
        self.changed(|settings| _ = position.map(|position| settings.overrides.remove(position)))
    }

    pub(super) fn override_of(&self, declaration: &Declaration) -> Option<BpropHandle> {
        let rules = self.overrides().iter().rev().filter_map(|one| one.rule.clone().downcast().ok());
        rules.map(|rule| BpropHandle(rule, None)).find(|handle| handle.fits(declaration))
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
