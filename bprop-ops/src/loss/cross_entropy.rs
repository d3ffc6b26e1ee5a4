//! The cross-entropy of a softmax, and the pass that turns its sparse gradient into the dense one.

use bprop::kernel::{Scratch, parallel, vectorize};

use super::terms::{require_a_label_a_row, require_alike, require_classes};
use crate::activation::lines::{Lines, from_peak};
use crate::batching::Larger;
use crate::compute::scratch::scratch;
use crate::prelude::*;

/// Elements that stay in the first cache between passes, unless one row has more.
const BLOCK: usize = 1 << 11;
/// Elements that repay handing them to a thread.
const PIECE: usize = 1 << 14;

/// Some rows of logits, with what their softmax is made of.
pub(super) struct Block<'a, T> {
    pub(super) first_row: usize,
    pub(super) lines: Lines,
    /// `exp(logit - peak)`
    pub(super) powers: &'a mut [T],
    pub(super) peaks: Scratch<T>,
    pub(super) sums: Scratch<T>,
}

/// Calls `body` on blocks of the rows of `logits`, which is not empty, and on their entries of `losses`. The powers are
/// written into `dlogits` if that is given.
#[inline(never)]
pub(super) fn for_blocks<T: Real>(
    logits: &In<T>,
    dlogits: Option<&mut [T]>,
    losses: &mut [T],
    body: &(dyn Fn(Block<T>, &mut [T]) + Sync),
) {
    let classes = logits.shape()[1];
    let rows = BLOCK.div_ceil(classes);
    let band = PIECE.div_ceil(classes).next_multiple_of(rows);
    let mut targets = dlogits.map(|dlogits| dlogits.chunks_mut(band * classes));
    let pieces = losses.chunks_mut(band).map(move |losses| (losses, targets.as_mut().and_then(Iterator::next)));
    parallel(pieces.enumerate(), |(piece, (losses, mut target))| {
        let mut own = scratch(T::ZERO, if target.is_some() { 0 } else { rows * classes });
        for (block, losses) in losses.chunks_mut(rows).enumerate() {
            let first_row = piece * band + block * rows;
            let logits = &logits[first_row * classes..][..losses.len() * classes];
            let powers = target.as_mut().map_or(&mut own[..], |target| &mut target[block * rows * classes..]);
            let powers = &mut powers[..logits.len()];
            let lines = Lines::rows(classes);
            let peaks = lines.shifted_exponentials(logits, powers);
            let sums = lines.sums(powers);
            body(Block { first_row, lines, powers, peaks, sums }, losses);
        }
    });
}

/// The mean over the rows of `logsumexp(logits[row]) - logits[row, label]`, for `logits [N, C]` and class numbers
/// `labels [N]`. Nothing overflows, and a logit of -inf has probability 0.
#[primitive(inputs(logits, labels), no_grad(labels), batch(with = mean_of_each), methods(cross_entropy()))]
pub struct SparseSoftmaxCrossEntropyWithLogits {
    /// Whether the result is instead the gradient of that mean, `(softmax(logits) - onehot(labels)) / N`.
    #[default(false)]
    pub is_grad: bool,
}

#[forward]
impl SparseSoftmaxCrossEntropyWithLogits {
    fn infer(&self, logits: &Abstract, labels: &Abstract) -> Result<Abstract> {
        require_a_label_a_row(logits.shape(), labels.shape())?;
        Ok(if self.is_grad { logits.clone() } else { logits.with_shape([]) })
    }

    fn kernel<T: Real>(&self, logits: In<T>, labels: Indices, mut y: Unfilled<T>) -> Result<()> {
        let (classes, share) = (logits.shape()[1], 1.0 / labels.len() as f64);
        require_classes(labels.iter(), classes)?;
        if logits.is_empty() {
            y.fill(T::NAN);
            return Ok(());
        }
        let mut losses = scratch(T::ZERO, labels.len());
        for_blocks(&logits, self.is_grad.then_some(&mut y[..]), &mut losses, &|block, losses| {
            let (logits, labels) = (&logits[block.first_row * classes..], &labels[block.first_row..]);
            let places = (0..losses.len()).map(|row| row * classes + labels[row] as usize);
            if self.is_grad {
                block.lines.normalize(block.powers, block.sums, T::of(share));
                places.for_each(|place| block.powers[place] -= T::of(share));
            } else {
                losses.copy_from_slice(&block.lines.logarithms(block.powers, &block.sums));
                places.enumerate().for_each(|(row, place)| losses[row] -= from_peak(logits[place], block.peaks[row]));
            }
        });
        if !self.is_grad {
            y[0] = T::of(losses.iter().map(|loss| loss.to_f64() * share).sum());
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 3]), Tensor::from_vec([2], vec![2i32, 0]));
        [false, true].sampled(|is_grad| Sample::new(Self { is_grad }, &inputs))
    }
}

fn mean_of_each(primitive: &SparseSoftmaxCrossEntropyWithLogits, inputs: &[Batched]) -> Larger {
    let (logits, labels, count) = (inputs[0].folded(), inputs[1].folded(), inputs[0].count());
    if primitive.is_grad {
        return Some(vec![primitive.call::<Tensor>((logits, labels)) * count as f64]);
    }
    let picked: Tensor = NLLLossPick { ignore_index: i64::MIN }.call((logits.log_softmax(1), labels));
    Some(vec![-picked.reshape([count, inputs[1].shape().size()]).mean_over(1)])
}

#[bprop("SparseSoftmaxCrossEntropyWithLogits")]
fn sparse_softmax_cross_entropy_with_logits(logits: Node, labels: Node, is_grad: bool, out: Node, dout: Node) -> Grads {
    if is_grad {
        return Grads { logits: through_softmax(logits, dout) / labels.size() as f64 };
    }
    Grads {
        logits: Depend.call((SparseSoftmaxCrossEntropyWithLogits { is_grad: true }.call((logits, labels)), out)) * dout,
    }
}

fn through_softmax(logits: Node, dprobabilities: Node) -> Node {
    SoftmaxGrad { axis: 1 }.call((logits.softmax(1), dprobabilities))
}

/// MindSpore's `GradSparseSoftmaxCrossEntropyWithLogitsUnifyMindIR`. It matches the product that the rule above emits.
fn sparse_cross_entropy_gradient_to_dense(_: &Mul, inputs: &[Node]) -> Option<Vec<Node>> {
    let &[ordered, dout] = inputs else { return None };
    let (sparse, operands) =
        ordered.producer::<Depend>()?.1.first()?.producer::<SparseSoftmaxCrossEntropyWithLogits>()?;
    let &[logits, labels] = &operands[..] else { return None };
    if !sparse.is_grad || dout.rank() > 0 {
        return None;
    }
    let (rows, depth) = (labels.size(), logits.shape()[1]);
    let one_hot = OneHot { depth, axis: -1 }.call((labels, logits.scalar_like(1.0), logits.scalar_like(0.0)));
    let (_, dlogits) = SoftmaxCrossEntropyWithLogits.call((logits, one_hot));
    let douts = if rows == 1 { dout } else { dout.tile(rows) };
    Some(vec![dlogits * (douts / rows as f64).expand_dims(-1)])
}

bprop::register_pass!(Ascend, sparse_cross_entropy_gradient_to_dense);

/// For `logits` and `labels`, both `[N, C]`: the loss `-sum(labels * log_softmax(logits))` of each row, and `dlogits`,
/// which is `softmax(logits) - labels`.
///
/// A row of labels need not add up to 1, and then `dlogits` is not the derivative of its loss. Both outputs are
/// differentiable in both inputs. A class with the label 0 adds nothing, even if its logit is -inf.
#[primitive(
    inputs(logits, labels),
    outputs(loss, dlogits),
    batch(fold(logits, labels)),
    methods(softmax_cross_entropy())
)]
pub struct SoftmaxCrossEntropyWithLogits;

#[forward]
impl SoftmaxCrossEntropyWithLogits {
    fn infer(logits: &Abstract, labels: &Abstract) -> Result<(Abstract, Abstract)> {
        ensure!(logits.rank() == 2, Value, "`logits` must have rank 2, not shape {:?}", logits.shape());
        require_alike(logits, labels).map(|()| (logits.with_shape([logits.shape()[0]]), logits.clone()))
    }

    fn kernel<T: Real>(logits: In<T>, labels: In<T>, mut loss: Out<T>, mut dlogits: Unfilled<T>) {
        let classes = logits.shape()[1];
        if logits.is_empty() {
            return;
        }
        for_blocks(&logits, Some(&mut dlogits[..]), &mut loss, &|block, losses| {
            let logs = block.lines.logarithms(block.powers, &block.sums);
            let (logits, labels) = (&logits[block.first_row * classes..], &labels[block.first_row * classes..]);
            block.lines.normalize(block.powers, block.sums, T::ONE);
            vectorize(
                #[inline(always)]
                || {
                    for (row, loss) in losses.iter_mut().enumerate() {
                        let (start, peak, log) = (row * classes, block.peaks[row], logs[row]);
                        let term = |logit: T, label: T| {
                            if label == T::ZERO { label } else { label * (log - from_peak(logit, peak)) }
                        };
                        *loss = Lines::row_sum(&logits[start..][..classes], &labels[start..][..classes], term);
                    }
                    for (probability, &label) in block.powers.iter_mut().zip(labels) {
                        *probability -= label;
                    }
                },
            );
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 3]), Sample::within([2, 3], 0.1..1.0)))]
    }
}

#[bprop("SoftmaxCrossEntropyWithLogits")]
fn softmax_cross_entropy_with_logits(logits: Node, labels: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    let (dloss, total) = (dout.0.expand_dims(1), labels.sum_keeping(1));
    // softmax * total - labels, in a form that loses no digits when the total is 1.
    let slopes = out.1 * total + labels * (total - 1.0);
    Grads { logits: dloss * slopes + through_softmax(logits, dout.1), labels: -dloss * logits.log_softmax(1) - dout.1 }
}
