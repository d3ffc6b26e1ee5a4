//! The `backward` style: watch tensors, compute, and then ask for gradients.

use std::sync::Arc;

use super::{BackwardFunc, FunctionContext, Level, Recording, Sweep};
use crate::engine::graph::Results;
use crate::operand::{Report, State, borrowed_leaves, with_leaves};
use crate::util::{CollectCold, sort_by_key};
use crate::{Operand, Result, Tensor, Tree, ensure, error};

/// Records the operations on the tensors that it watches, until it is dropped.
///
/// ```
/// # use bprop::{Tape, Tensor};
/// let tape = Tape::new();
/// let x = tape.watch(&Tensor::scalar(3.0));
/// let square = &x * &x;
/// let y = &square * 2.0;
/// let (dx, dsquare) = tape.backward(&y).grads(&(x, square))?;
/// assert_eq!((dx.item::<f64>()?, dsquare.item::<f64>()?), (12.0, 2.0));
/// # Ok::<(), bprop::Error>(())
/// ```
///
/// For a second derivative, make the outer tape first, and have the inner one watch what the outer one returned.
pub struct Tape(Recording);

impl Default for Tape {
    fn default() -> Self {
        Self::new()
    }
}

impl Tape {
    /// A tape that watches nothing yet.
    pub fn new() -> Self {
        Self(Recording::start())
    }

    /// The same values as new leaves of this tape. Compute with the result, not with the argument.
    pub fn watch<P: Tree>(&self, tensors: &P) -> P {
        tensors.map_tensors(|tensor| Tensor::or_failed(self.leaf(tensor)))
    }

    fn leaf(&self, tensor: &Tensor) -> Result<Tensor> {
        let meta = tensor.meta()?;
        ensure!(meta.dtype.has_gradient(), Type, "cannot differentiate with respect to {meta}; mark it as frozen");
        match tensor.state() {
            State::Traced(_) => Err(error!(General, "a `Tape` cannot watch a traced tensor; use `grad` inside `jit`")),
            State::Tracked(layer) if layer.level == *self.0 => Ok(self.0.leaf(&layer.inner)),
            State::Tracked(layer) if layer.level.id() > self.0.id() => Err(error!(
                General,
                "a tape cannot watch what a newer one is differentiating; make the outer tape first"
            )),
            _ => Ok(self.0.leaf(tensor)),
        }
    }

    /// Prepares a backward pass from a tensor or a tree of them.
    pub fn backward<'a, R: Tree>(&'a self, outputs: &'a R) -> Backward<'a, R> {
        Backward { level: &self.0, outputs, seeds: None, retain: false, report: Report::Dense }
    }
}

/// A backward pass of a [`Tape`], which [`grads`](Self::grads) runs.
#[must_use = "nothing runs until `grads` is called"]
pub struct Backward<'a, R> {
    level: &'a Level,
    outputs: &'a R,
    seeds: Option<&'a R>,
    retain: bool,
    report: Report,
}

impl<'a, R: Tree> Backward<'a, R> {
    /// Starts from these gradients of the outputs, in place of ones.
    pub fn seed(self, seeds: &'a R) -> Self {
        Self { seeds: Some(seeds), ..self }
    }

    /// Keeps the saved values, so that the tape can be walked again.
    pub fn retain(self) -> Self {
        Self { retain: true, ..self }
    }

    /// Leaves a row-sparse gradient so, as [`value_and_sparse_grad`](crate::value_and_sparse_grad) does.
    pub fn row_sparse(self) -> Self {
        Self { report: Report::RowSparse, ..self }
    }

    /// The gradients of watched tensors, or of any values computed from them, in the structure of `targets`.
    pub fn grads<P: Tree>(self, targets: &P) -> Result<P> {
        let (outputs, given) = (self.outputs.tensors(), self.seeds.map(Tree::tensors));
        ensure!(
            self.seeds.is_none_or(|seeds| seeds.same_structure(self.outputs)),
            Value,
            "the seeds and the outputs differ in structure"
        );
        let mut seeds = Vec::new();
        for (index, &output) in outputs.iter().enumerate() {
            let meta = output.meta()?.gradient();
            if meta.dtype.has_gradient() {
                seeds.push((
                    output,
                    given.as_ref().map_or_else(|| Tensor::ones(meta.dtype, &meta.shape), |given| given[index].clone()),
                ));
            }
        }
        let mut wanted = Vec::new();
        for (target, frozen) in borrowed_leaves(targets) {
            let meta = target.meta()?;
            ensure!(
                frozen || self.level.edge_of(target).is_some(),
                General,
                "this tape does not watch the target {meta}, or anything it came from"
            );
            wanted.push(if frozen { target.zero_derivative() } else { target.clone() });
        }
        let walk = Sweep { level: self.level, retain: self.retain, prune: true, report: self.report };
        let gradients = walk.gradients(&seeds, &wanted.iter().collect::<Vec<_>>())?;

        let layers =
            outputs.iter().flat_map(|output| output.layers()).filter(|layer| layer.level.id() >= self.level.id());
        let mut blind: Vec<_> =
            layers.map(|layer| (&layer.level, matches!(layer.link, crate::operand::Link::Taped(_)))).collect_cold();
        sort_by_key(&mut blind, |(level, _)| level.id());
        blind.dedup_by_key(|(level, _)| level.id());
        Ok(with_leaves(targets, gradients.into_iter().map(|gradient| blind.iter().fold(gradient, unrecorded))))
    }
}

/// Marks a gradient whose computation a level did not see, so that differentiating it there is an error, not zero.
fn unrecorded(gradient: Tensor, &(level, is_tape): &(&Level, bool)) -> Tensor {
    let is_seen = gradient.layers().any(|layer| layer.level.id() > level.id());
    match is_tape {
        _ if is_seen || !gradient.known_meta().is_some_and(|meta| meta.dtype.has_gradient()) => gradient,
        true => {
            let own = gradient.layers().find(|layer| layer.level == *level).map(|layer| &layer.inner);
            level.source(own.unwrap_or(&gradient), FunctionContext::new(Some(Arc::new(Unrecorded)), 1))
        }
        false => gradient.layered(level, crate::operand::Link::Tangent(Tensor::failed(Unrecorded::error()))),
    }
}

struct Unrecorded;

impl Unrecorded {
    fn error() -> crate::Error {
        error!(General, "only an older tape records a tape's backward pass; nest two tapes, or use `stop_gradient`")
    }
}

impl BackwardFunc for Unrecorded {
    fn name(&self) -> &'static str {
        "backward"
    }

    fn gradient_indexes(&self) -> &[usize] {
        &[]
    }

    fn run(&self, _: &FunctionContext, _: &[usize]) -> Result<Results> {
        Err(Self::error().within(self.name(), None))
    }
}
