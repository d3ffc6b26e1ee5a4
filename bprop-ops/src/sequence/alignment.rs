//! Losses that sum over all the alignments of an input with a shorter target.

use super::paths::PathCosts;
use crate::checks::{as_indices, extents, indices_within, is_within, provided, require_same_floats, require_shaped};
use crate::prelude::*;
use crate::ranges::counting;

/// The lengths of `batch` sequences, as `[batch, 1, 1, 1]`.
fn lengths(name: &str, x: Node, batch: usize, least: i64, most: usize) -> Result<Node> {
    require_shaped(name, x, &[batch])?;
    Ok(indices_within(name, x, least, most as i64)?.reshape([batch, 1, 1, 1]))
}

/// The labels `[N, S]`, with `blank` for those past the lengths. The others must be classes, and not `blank`.
fn labels_read(name: &str, labels: Node, lengths: Node, blank: usize, classes: usize) -> Result<Node> {
    ensure!(blank < classes, Value, "the blank {blank} is not one of {classes} classes");
    let (labels, blank) = (as_indices(name, labels)?, blank as i64);
    let is_unread = counting(labels.shape()[1]).greater_equal(lengths.reshape([lengths.size(), 1]));
    let is_valid = is_within(labels, 0, classes as i64 - 1).logical_and(labels.not_equal(blank)).logical_or(is_unread);
    let cause = format!("`{name}` must be among the {classes} classes, and not the blank {blank}");
    Ok(provided(is_unread.select(blank, labels), is_valid, cause))
}

/// The numbers of the steps, of the moves and of the states, along the last three axes of the weights of `PathCosts`.
fn coordinates(steps: usize, moves: usize, states: usize) -> [Node; 3] {
    [counting(steps).reshape([steps, 1, 1]), counting(moves).reshape([moves, 1]), counting(states)]
}

/// The weight 0 where a move is allowed, and -inf elsewhere, in the dtype of `like`.
fn free_where(is_allowed: Node, like: Node) -> Node {
    is_allowed.select(like.scalar_like(0.0), f64::NEG_INFINITY)
}

/// Connectionist temporal classification: for each sequence, `-log` of the sum over the paths that spell its target.
///
/// `log_probs [T, N, C]` need not be normalised, and the derivatives are those of this very formula. `targets [N, S]`
/// and the lengths `[N]` are integers, and entries past the lengths are not read. Where no path fits, the term is +inf
/// and its derivatives are 0.
#[primitive(
    inputs(log_probs, targets, input_lengths, target_lengths),
    outputs(loss),
    no_grad(targets, input_lengths, target_lengths),
    methods(ctc_loss(reduction))
)]
pub struct CTCLossV2 {
    /// The class that stands for no label.
    #[default(0)]
    pub blank: usize,
    /// What becomes of the terms. The mean first divides each by the length of its target, or by 1.
    #[default(LossReduction::None)]
    pub reduction: LossReduction,
    /// Whether an infinite term is 0 instead.
    #[default(false)]
    pub zero_infinity: bool,
}

#[forward]
impl CTCLossV2 {
    fn compose(&self, log_probs: Node, targets: Node, input_lengths: Node, target_lengths: Node) -> Result<Node> {
        require_same_floats(&[log_probs])?;
        let ([steps, batch, classes], [_, longest]) =
            (extents("log_probs", &log_probs.shape())?, extents("targets", &targets.shape())?);
        require_shaped("targets", targets, &[batch, longest])?;
        let ends = lengths("input_lengths", input_lengths, batch, 0, steps)?;
        let counts = lengths("target_lengths", target_lengths, batch, 0, longest)?;
        let targets = labels_read("targets", targets, counts, self.blank, classes)?;

        // The states are the labels with blanks around them. A path may skip a blank between labels that differ.
        let blanks = targets.scalar_like(self.blank as f64).broadcast_to([batch, longest + 1]);
        let pairs = Node::stack([blanks, targets.pad(vec![[0, 0], [0, 1]])], 2).reshape([batch, 2 * longest + 2]);
        let (states, [step, jump, _]) = (pairs.narrow(1, 0, 2 * longest + 1), coordinates(steps + 1, 3, 0));
        let may_skip = states.not_equal(states.shifted(1, 2)).reshape([batch, 1, 1, 2 * longest + 1]);
        let emitted: Node = Gather { axis: 2, batch_dims: 1 }.call((log_probs.swap_axes(0, 1), states));
        let emitted = emitted.pad(vec![[0, 0], [0, 1], [0, 0]]).expand_dims(2);
        // One more step takes the last label to the last blank, where the paths then wait.
        let afterwards = free_where(jump.less_equal(step.equal(ends).cast(DType::I64)), log_probs);
        let weights =
            step.less(ends).select(jump.less(2).logical_or(may_skip).select(emitted, f64::NEG_INFINITY), afterwards);

        let costs: Node = PathCosts.call((weights, 2.0 * counts.flatten_all()));
        let terms = if self.zero_infinity { costs.equal(f64::INFINITY).select(0.0, costs) } else { costs };
        let per_label = || terms / counts.flatten_all().maximum(1).cast(terms.dtype());
        Ok(self.reduction.reduce(if self.reduction == LossReduction::Mean { per_label() } else { terms }))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (
            Sample::floats([3, 2, 3]),
            Tensor::from([[1i64, 2], [2, 0]]),
            Tensor::from([3i64, 2]),
            Tensor::from([2i64, 1]),
        );
        let mean = Self { reduction: LossReduction::Mean, zero_infinity: true, ..Self::default() };
        [Self::default(), mean].sampled(|primitive| Sample::new(primitive, &inputs))
    }
}

#[bprop("CTCLossV2")]
fn ctc_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The transducer loss: for each sequence, `-log` of the sum over the paths through its grid of logits.
///
/// With `p = softmax(acts [N, T, U + 1, C])`, a path goes from `(t, u)` to `(t + 1, u)` by the blank, or to
/// `(t, u + 1)` by `labels[n, u]`, and ends with a blank. `labels [N, U]` and the lengths `[N]` are integers, and
/// entries past the lengths are not read.
#[primitive(
    inputs(acts, labels, input_lengths, label_lengths),
    outputs(costs),
    no_grad(labels, input_lengths, label_lengths),
    methods(rnnt_loss())
)]
pub struct RNNTLoss {
    /// The class that stands for no label.
    #[default(0)]
    pub blank_label: usize,
}

#[forward]
impl RNNTLoss {
    fn compose(&self, acts: Node, labels: Node, input_lengths: Node, label_lengths: Node) -> Result<Node> {
        require_same_floats(&[acts])?;
        let [batch, frames, states, classes] = extents("acts", &acts.shape())?;
        ensure!(states > 0, Value, "the third axis of `acts` must be one longer than the labels, not empty");
        require_shaped("labels", labels, &[batch, states - 1])?;
        let ends = lengths("input_lengths", input_lengths, batch, 1, frames)?;
        let counts = lengths("label_lengths", label_lengths, batch, 0, states - 1)?;
        let labels = labels_read("labels", labels, counts, self.blank_label, classes)?;
        let [frame, state, _] = coordinates(frames, states, 0);
        let log_probs = frame.less(ends).logical_and(state.less_equal(counts)).select(acts, 0.0).log_softmax(-1);

        // A step is a diagonal of the grid, and a state the number of labels so far.
        let [step, emits, state] = coordinates(frames + states, 2, states);
        let (source, label) = (state - emits, labels.pad(vec![[0, 0], [1, 0]]).reshape([batch, 1, 1, states]));
        let (frame, class) = (step - source, emits.equal(1).select(label, self.blank_label as i64));
        let is_move =
            frame.minimum(source).greater_equal(0).logical_and(frame.less(ends)).logical_and(state.less_equal(counts));
        let places = is_move.select((frame * states as f64 + source) * classes as f64 + class, 0);
        let table = log_probs.reshape([batch, frames * states * classes]);
        let waits = free_where(step.greater_equal(ends + counts).logical_and(emits.equal(0)), acts);
        let weights = is_move.select(Gather { axis: 1, batch_dims: 1 }.call::<Node>((table, places)), waits);
        Ok(PathCosts.call((weights, counts.flatten_all())))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (
            Sample::floats([2, 2, 2, 3]),
            Tensor::from([[2i64], [1]]),
            Tensor::from([2i64, 1]),
            Tensor::from([1i64, 0]),
        );
        vec![Sample::new(Self::default(), inputs)]
    }
}

#[bprop("RNNTLoss")]
fn rnnt_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
