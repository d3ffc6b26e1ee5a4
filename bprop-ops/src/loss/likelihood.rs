//! The negative log-likelihood.

use bprop::ndarray::ArrayView2;

use super::terms::{require_a_label_a_row, require_classes, require_floats};
use crate::prelude::*;

/// The loss whose terms are `-weight[label] * logits[row, label]`, for log-probabilities `logits [N, C]`, class numbers
/// `labels [N]` and `weight [C]`. No other logit is read.
///
/// `total_weight` is the sum of those weights, and it is what the mean divides by. Both outputs are differentiable in
/// `logits` and `weight`.
#[primitive(inputs(logits, labels, weight), outputs(loss, total_weight), no_grad(labels), methods(nll_loss()))]
pub struct NLLLoss {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
    /// The label of rows that have the term 0 and no weight. Any other label must be a class.
    #[default(-100)]
    pub ignore_index: i64,
}

fn sample_labels() -> Tensor {
    Tensor::from_vec([3], vec![1i64, -100, 0])
}

#[forward]
impl NLLLoss {
    fn validate(logits: &Abstract, labels: &Abstract, weight: &Abstract) -> Result<()> {
        require_a_label_a_row(logits.shape(), labels.shape())?;
        let fits = weight.shape()[..] == logits.shape()[1..];
        ensure!(fits, Value, "`weight` must have one value for each class of {logits}, not be {weight}");
        require_floats([logits, weight])
    }

    fn compose(&self, logits: Node, labels: Node, weight: Node) -> (Node, Node) {
        let pick = |table: Node| NLLLossPick { ignore_index: self.ignore_index }.call((table, labels));
        let weights = pick(weight.broadcast_to(logits.shape()));
        let (terms, total_weight) = (pick(logits).mul_no_nan(-weights), weights.sum());
        let is_mean = self.reduction == LossReduction::Mean;
        (if is_mean { terms.mean() / weights.mean() } else { self.reduction.reduce(terms) }, total_weight)
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([3, 2]), sample_labels(), Sample::within([2], 0.5..2.0));
        LossReduction::ALL.sampled(|reduction| Sample::new(Self { reduction, ..Self::default() }, &inputs))
    }
}

#[bprop("NLLLoss")]
fn nll_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The rows that are not ignored, each with its class.
fn labelled(labels: &[i64], ignore_index: i64, classes: usize) -> Result<impl Iterator<Item = (usize, usize)>> {
    require_classes(labels.iter().filter(|&&label| label != ignore_index), classes)?;
    Ok(labels
        .iter()
        .enumerate()
        .filter(move |&(_, &label)| label != ignore_index)
        .map(|(row, &label)| (row, label as usize)))
}

/// The entry of each row of `table [N, C]` that [`NLLLoss`] reads: the one at its label, or 0 if the row is ignored.
#[primitive(inputs(table, labels), no_grad(labels), linear(table), batch(fold(table, labels)), methods())]
pub struct NLLLossPick {
    /// The label of the rows that are ignored.
    pub ignore_index: i64,
}

#[forward]
impl NLLLossPick {
    fn infer(table: &Abstract, labels: &Abstract) -> Result<Abstract> {
        require_a_label_a_row(table.shape(), labels.shape()).map(|()| table.with_shape(labels.shape()))
    }

    fn kernel<T: Real>(&self, table: ArrayView2<T>, labels: Indices, mut y: Out<T>) -> Result<()> {
        labelled(&labels, self.ignore_index, table.ncols())?.for_each(|(row, class)| y[row] = table[[row, class]]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { ignore_index: -100 }, (Sample::floats([3, 2]), sample_labels()))]
    }
}

#[bprop("NLLLossPick")]
fn nll_loss_pick(table: Node, labels: Node, ignore_index: i64, dout: Node) -> Grads {
    Grads { table: NLLLossPickGrad { ignore_index, classes: table.shape()[1] }.call((dout, labels)) }
}

/// The adjoint of [`NLLLossPick`]: zeros `[N, C]`, with `dy [N]` at the label of each row that is not ignored.
#[primitive(inputs(dy, labels), outputs(dtable), no_grad(labels), linear(dy), batch(fold(dy, labels)), methods())]
pub struct NLLLossPickGrad {
    /// The label of the rows that are ignored.
    pub ignore_index: i64,
    /// `C`
    pub classes: usize,
}

#[forward]
impl NLLLossPickGrad {
    fn infer(&self, dy: &Abstract, labels: &Abstract) -> Result<Abstract> {
        let shape = dy.shape().inserting(dy.rank(), self.classes);
        require_a_label_a_row(&shape, labels.shape()).map(|()| dy.with_shape(shape))
    }

    fn kernel<T: Real>(&self, dy: In<T>, labels: Indices, mut dtable: Out<T>) -> Result<()> {
        let classes = self.classes;
        labelled(&labels, self.ignore_index, classes)?.for_each(|(row, class)| dtable[row * classes + class] = dy[row]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { ignore_index: -100, classes: 2 }, (Sample::floats([3]), sample_labels()))]
    }
}

#[bprop("NLLLossPickGrad")]
fn nll_loss_pick_grad(labels: Node, ignore_index: i64, dout: Node) -> Grads {
    Grads { dy: NLLLossPick { ignore_index }.call((dout, labels)) }
}
