//! What a rule sees of the call that it differentiates.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::operand::{FromArgument, Input, Outputs, Tensors, from_argument};
use crate::ops::ConjExt;
use crate::primitive::Mask;
use crate::primitive::Op;
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::{Argument, Arity, AttributeValue, DType, DTypeExt, Node, Primitive, Result, Target, Tensor, error};

/// The call that a rule differentiates. A `#[bprop]` rule gets it by naming a parameter of type `&Builder`.
///
/// ```
/// # use bprop::prelude::*;
/// #[bprop("Exp", scoped)]
/// fn unless_huge(ib: &Builder, out: Node, dout: Node) -> Grads {
///     Grads { x: ib.conditional(out.sum().less(1e6), || dout * out, || dout * 0.0) }
/// }
///
/// let slope = bprop::with_override(&unless_huge(), || grad(Tensor::exp)(&Tensor::scalar(50.0)))?;
/// assert_eq!(slope.item::<f64>()?, 0.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub struct Builder {
    pub(crate) op: Op,
    /// With tuples spliced in.
    pub(crate) inputs: Vec<Node>,
    pub(crate) outs: Vec<Node>,
    pub(crate) douts: Vec<Node>,
    pub(crate) needs: Mask,
    /// What `through_composition` gave.
    pub(crate) composed: OnceLock<Vec<Node>>,
    /// Whether the rule sees the conjugates of the douts, and gives those of the gradients. That of a holomorphic
    /// primitive is then the real one.
    pub(crate) is_conjugated: bool,
}

pub(crate) fn values(nodes: &[Node]) -> Tensors {
    nodes.iter().map(|node| node.value()).collect_cold()
}

impl Builder {
    /// Calls a primitive on one node or a tuple of them. It is the same as [`Primitive::call`].
    #[track_caller]
    pub fn emit<P: Primitive>(&self, primitive: P, inputs: impl Input<Node>) -> P::Output<Node> {
        primitive.call(inputs)
    }

    /// Whether the gradient of an input is wanted. One that is not is never computed, whatever the rule returns.
    pub fn needs_grad(&self, input: Node) -> bool {
        self.inputs.iter().zip(&self.needs).any(|(own, &needed)| needed && own.is(input))
    }

    /// Whether these are the very gradients that `through_composition` gave.
    pub(super) fn has_composed(&self, gradients: &[Argument<Node>]) -> bool {
        let is_among = |composed: &[Node], ((_, at), given): ((_, std::ops::Range<usize>), &Argument<Node>)| {
            at.zip(given.as_slice()).all(|(position, gradient)| gradient.is(composed[position]))
        };
        self.composed
            .get()
            .is_some_and(|composed| self.op.as_ref().inputs().zip(gradients).all(|one| is_among(composed, one)))
    }

    pub(super) fn conjugate(&mut self) {
        self.is_conjugated = true;
        self.douts = self.douts.iter().map(|dout| Node::new(self.conjugated(dout.value()))).collect_cold();
    }

    /// A dout or a gradient, from the engines' convention to this rule's, or back.
    pub(crate) fn conjugated(&self, x: Tensor) -> Tensor {
        if self.is_conjugated && x.known_dtype().is_none_or(DType::is_complex) { x.conj() } else { x }
    }

    /// The profile whose passes apply.
    pub fn target(&self) -> Target {
        Scope::current().target()
    }

    /// The declared input at a position, for an untyped rule.
    pub fn input(&self, position: usize) -> Argument<Node> {
        self.argument(&self.inputs, position)
    }

    pub(crate) fn argument(&self, nodes: &[Node], position: usize) -> Argument<Node> {
        match self.op.as_ref().inputs().nth(position) {
            Some((input, at)) if input.arity == Arity::Tuple => Argument::Tuple(nodes[at].to_vec()),
            Some((_, at)) => nodes[at].first().copied().into(),
            None => Argument::None,
        }
    }

    /// Every input tensor, with those of tuple inputs one by one, for an untyped rule.
    pub fn inputs(&self) -> &[Node] {
        &self.inputs
    }

    /// The outputs, for an untyped rule.
    pub fn outs(&self) -> &[Node] {
        &self.outs
    }

    /// The gradient of each output, for an untyped rule.
    pub fn douts(&self) -> &[Node] {
        &self.douts
    }

    /// An attribute of the call by name, for an untyped rule.
    pub fn attribute(&self, name: &str) -> Result<AttributeValue> {
        let mut all = self.op.as_ref().declaration().attributes.iter().zip(self.op.primitive.values());
        all.find(|(attribute, _)| attribute.name == name)
            .map(|found| found.1)
            .ok_or_else(|| error!(Type, "no attribute `{name}`"))
    }

    #[doc(hidden)]
    #[inline]
    pub fn __primitive(&self) -> &dyn Any {
        &*self.op.primitive
    }
}

/// The struct in which a rule returns its gradients, which `#[primitive]` generates.
#[doc(hidden)]
pub trait Gradients {
    /// One for each declared input.
    fn into_arguments(self) -> Vec<Argument<Node>>;
    fn from_arguments(all: Vec<Argument<Node>>) -> Self;
}

/// A field of a primitive's `Parameters`. A rule has only those made that it asks for.
#[doc(hidden)]
pub trait Parameter {
    type Value;

    fn made(self, ib: &Builder) -> Self::Value;
}

/// The declared input at a position.
#[doc(hidden)]
pub struct InputAt<T>(pub usize, pub PhantomData<T>);

/// The outputs, or if it holds true their gradients.
#[doc(hidden)]
pub struct OutputsOf<O>(pub bool, pub PhantomData<O>);

impl<T: FromArgument> Parameter for InputAt<T> {
    type Value = T;

    #[inline(never)]
    fn made(self, ib: &Builder) -> T {
        from_argument(ib.input(self.0))
    }
}

impl<O: Outputs<Node>> Parameter for OutputsOf<O> {
    type Value = O;

    #[inline(never)]
    fn made(self, ib: &Builder) -> O {
        O::from_results(Ok(values(if self.0 { &ib.douts } else { &ib.outs })))
    }
}

impl<T: Clone> Parameter for &T {
    type Value = T;

    #[inline(never)]
    fn made(self, _: &Builder) -> T {
        self.clone()
    }
}

/// Holds only for `T` itself, so that a parameter of the wrong type is told the right one.
#[diagnostic::on_unimplemented(message = "this parameter of the rule is `{Self}`, not `{T}`", label = "write `{Self}`")]
#[doc(hidden)]
pub trait PassedAs<T> {
    fn pass(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T> PassedAs<T> for T {
    fn pass(self) -> T {
        self
    }
}

/// What a rule may return.
#[diagnostic::on_unimplemented(message = "a rule cannot return `{Self}`", label = "return `Grads` or `Result<Grads>`")]
#[doc(hidden)]
pub trait RuleResult<G> {
    fn into_result(self) -> Result<Vec<Argument<Node>>>;
}

#[diagnostic::do_not_recommend]
impl<G: Gradients> RuleResult<G> for G {
    fn into_result(self) -> Result<Vec<Argument<Node>>> {
        Ok(self.into_arguments())
    }
}

#[diagnostic::do_not_recommend]
impl<G: Gradients> RuleResult<G> for Result<G> {
    fn into_result(self) -> Result<Vec<Argument<Node>>> {
        self.map(G::into_arguments)
    }
}
