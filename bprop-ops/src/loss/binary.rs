//! Losses for a choice between two classes.
#![allow(non_snake_case, reason = "MindSpore names an input `posWeight`")]

use bprop::kernel::{parallel, vectorize};

use super::terms::require_alike;
use crate::prelude::*;

/// What keeps the logarithms of [`BinaryCrossEntropy`] finite.
const GUARD: f64 = 1e-12;
/// Elements in one piece of threaded work.
const PIECE: usize = 1 << 13;

/// `(1 - label) * softplus(logits) + label * softplus(-logits)` for operands of one shape, without overflow.
#[primitive(inputs(logits, label), outputs(loss), batch(stack(logits, label)), methods(sigmoid_cross_entropy()))]
pub struct SigmoidCrossEntropyWithLogits;

#[forward]
impl SigmoidCrossEntropyWithLogits {
    fn validate(logits: &Abstract, label: &Abstract) -> Result<()> {
        require_alike(logits, label)
    }

    fn element<T: Real>(logits: T, label: T) -> T {
        let wrong_share = if logits > T::ZERO { T::ONE - label } else { label };
        let linear = if wrong_share == T::ZERO { T::ZERO } else { wrong_share * logits.abs() };
        linear + (-logits.abs()).exp().ln_1p()
    }
}

#[bprop("SigmoidCrossEntropyWithLogits")]
fn sigmoid_cross_entropy_with_logits(logits: Node, label: Node, dout: Node) -> Grads {
    // `sigmoid(logits) - label`, from the smaller of the two probabilities, which keeps its digits.
    let is_positive = logits.greater(0.0);
    let smaller = is_positive.select(-logits, logits).sigmoid();
    Grads { logits: dout * is_positive.select((1.0 - label) - smaller, smaller - label), label: -dout * logits }
}

/// The loss whose terms are `weight * (posWeight * target * softplus(-input) + (1 - target) * softplus(input))`.
///
/// `target` has the shape of `input`. The weights broadcast to it, and are 1 when left out. All are differentiable.
/// A factor of 0 drops its part of a term, even at an infinite `input`.
#[primitive(inputs(input, target, weight?, posWeight?), outputs(loss), methods(bce_with_logits_loss()))]
pub struct BCEWithLogitsLoss {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

fn weighted(terms: Node, weight: Option<Node>) -> Node {
    weight.map_or(terms, |weight| terms.mul_no_nan(weight))
}

#[forward]
impl BCEWithLogitsLoss {
    fn validate(
        input: &Abstract,
        target: &Abstract,
        weight: Option<&Abstract>,
        posWeight: Option<&Abstract>,
    ) -> Result<()> {
        for factor in weight.into_iter().chain(posWeight) {
            let fits = input.shape().broadcast(factor.shape()).is_ok_and(|common| common == input.shape());
            ensure!(fits, Value, "the weight {factor} does not broadcast to {input}");
        }
        require_alike(input, target)
    }

    fn compose(&self, input: Node, target: Node, weight: Option<Node>, posWeight: Option<Node>) -> Node {
        let terms = match posWeight {
            Some(positive) => {
                (-input).softplus().mul_no_nan(target).mul_no_nan(positive) + input.softplus().mul_no_nan(1.0 - target)
            }
            None => input.sigmoid_cross_entropy(target),
        };
        self.reduction.reduce(weighted(terms, weight))
    }

    fn samples() -> Vec<Sample> {
        let sample = |weight: Option<Tensor>, positive: Option<Tensor>| {
            Sample::new(Self::default(), (Sample::floats([2, 2]), Sample::within([2, 2], 0.0..1.0), weight, positive))
        };
        vec![sample(Some(Sample::floats([2, 1])), Some(Sample::floats([2]))), sample(None, None)]
    }
}

#[bprop("BCEWithLogitsLoss")]
fn bce_with_logits_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The loss whose terms are `-weight * (target * log(input + 1e-12) + (1 - target) * log(1 - input + 1e-12))`.
///
/// The operands have one shape, and an `input` outside 0 to 1 is an error. The derivatives are those of this formula,
/// so they are finite at both ends.
#[primitive(inputs(input, target, weight?), outputs(loss))]
pub struct BinaryCrossEntropy {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

fn sample_probabilities() -> Tensor {
    Sample::within([2, 2], 0.1..0.9)
}

#[forward]
impl BinaryCrossEntropy {
    fn validate(input: &Abstract, target: &Abstract, weight: Option<&Abstract>) -> Result<()> {
        weight.into_iter().chain([target]).try_for_each(|other| require_alike(input, other))
    }

    fn compose(&self, input: Node, target: Node, weight: Option<Node>) -> Node {
        self.reduction.reduce(weighted(BinaryCrossEntropyTerms.call((input, target)), weight))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), (sample_probabilities(), sample_probabilities(), Sample::floats([2, 2])))]
    }
}

#[bprop("BinaryCrossEntropy")]
fn binary_cross_entropy(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The terms of [`BinaryCrossEntropy`] before they are weighted. An `input` outside 0 to 1 is an error.
#[primitive(inputs(input, target), outputs(terms), batch(stack(input, target)), methods())]
pub struct BinaryCrossEntropyTerms;

#[forward]
impl BinaryCrossEntropyTerms {
    fn infer(input: &Abstract, target: &Abstract) -> Result<Abstract> {
        require_alike(input, target).map(|()| input.clone())
    }

    fn kernel<T: Real>(input: In<T>, target: In<T>, mut terms: Unfilled<T>) -> Result<()> {
        let is_probability = |value: T| (value >= T::ZERO) & (value <= T::ONE);
        // A fold has no early exit, so it becomes vector code.
        if !input.iter().fold(true, |all, &value| all & is_probability(value))
            && let Some(stray) = input.iter().find(|&&value| !is_probability(value))
        {
            return Err(error!(Value, "the input {stray} is not a probability from 0 to 1"));
        }
        parallel(
            terms.chunks_mut(PIECE).zip(input.chunks(PIECE).zip(target.chunks(PIECE))),
            |(terms, (input, target))| {
                vectorize(
                    #[inline(always)]
                    || {
                        for (term, (&input, &target)) in terms.iter_mut().zip(input.iter().zip(target)) {
                            let rest = T::ONE - input + T::of(GUARD);
                            let lost = (T::ONE - rest) - input + T::of(GUARD);
                            // Near 1, what rounding took from `rest` is much of its logarithm.
                            let no = rest.ln() + if input < T::of(0.5) { lost } else { T::ZERO };
                            let yes = (input + T::of(GUARD)).ln();
                            *term = -(target * yes + (T::ONE - target) * no);
                        }
                    },
                );
            },
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (sample_probabilities(), sample_probabilities()))]
    }
}

#[bprop("BinaryCrossEntropyTerms")]
fn binary_cross_entropy_terms(input: Node, target: Node, dout: Node) -> Grads {
    let (yes, no) = (input + GUARD, 1.0 - input + GUARD);
    Grads { input: dout * ((1.0 - target) / no - target / yes), target: dout * (no.log() - yes.log()) }
}

/// The loss whose terms are `log(1 + exp(-target * input))`, without overflow. The operands have one shape, and
/// `target` is usually 1 or -1.
#[primitive(inputs(input, target), outputs(loss))]
pub struct SoftMarginLoss {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

#[forward]
impl SoftMarginLoss {
    fn validate(input: &Abstract, target: &Abstract) -> Result<()> {
        require_alike(input, target)
    }

    fn compose(&self, input: Node, target: Node) -> Node {
        self.reduction.reduce((-target * input).softplus())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), (Sample::floats([4]), Sample::floats([4])))]
    }
}

#[bprop("SoftMarginLoss")]
fn soft_margin_loss(input: Node, target: Node, reduction: LossReduction, dout: Node) -> Grads {
    let gradient = reduction.chain(-dout, (-target * input).sigmoid());
    Grads { input: gradient * target, target: input.mul_no_nan(gradient) }
}
