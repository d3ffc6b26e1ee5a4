//! The Kullback-Leibler divergence.

use super::terms::require_alike;
use crate::prelude::*;
use crate::reduce::divided_sum;

/// What [`KLDivLoss`] makes of its terms.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KLDivReduction {
    /// It returns them.
    None,
    /// Their mean, of rank 0.
    Mean,
    /// Their sum, of rank 0.
    Sum,
    /// Their sum over the extent of axis 0, of rank 0.
    #[attribute(name = "batchmean")]
    BatchMean,
}

/// The loss whose terms are `labels * (log(labels) - logits)`, for log-probabilities `logits` of the same shape.
///
/// Where a label is 0 or negative the term and both its gradients are 0, even for a logit of -inf.
#[primitive(inputs(logits, labels), outputs(loss), methods(kl_div_loss(reduction)))]
pub struct KLDivLoss {
    /// What becomes of the terms.
    #[default(KLDivReduction::Mean)]
    pub reduction: KLDivReduction,
}

#[forward]
impl KLDivLoss {
    fn validate(&self, logits: &Abstract, labels: &Abstract) -> Result<()> {
        let has_batch = self.reduction != KLDivReduction::BatchMean || logits.rank() > 0;
        ensure!(has_batch, Value, "the reduction \"batchmean\" needs an axis, which {logits} lacks");
        require_alike(logits, labels)
    }

    fn compose(&self, logits: Node, labels: Node) -> Node {
        // A label of 1 and a logit of 0 give the term 0, with no infinity on the way to any derivative.
        let is_dropped = labels.less_equal(0.0);
        let (logits, labels) = (is_dropped.select(0.0, logits), is_dropped.select(1.0, labels));
        let terms = labels * (labels.log() - logits);
        match self.reduction {
            KLDivReduction::None => terms,
            KLDivReduction::Mean => LossReduction::Mean.reduce(terms),
            KLDivReduction::Sum => terms.sum(),
            KLDivReduction::BatchMean => divided_sum(terms, &[], false, terms.shape()[0] as f64),
        }
    }

    fn samples() -> Vec<Sample> {
        let sample =
            |reduction| Sample::new(Self { reduction }, (Sample::floats([2, 2]), Sample::within([2, 2], 0.1..1.0)));
        vec![sample(KLDivReduction::None), sample(KLDivReduction::BatchMean)]
    }
}

#[bprop("KLDivLoss")]
fn kl_div_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
