//! Puts together the layers that exporters take apart, so that they run as one primitive.
//!
//! Shapes are not known yet. So each fused operator means just what its pattern does, and goes back to that where the
//! primitive does not fit.

use std::collections::HashMap;

use bprop::AttributeValue::{Int, List};

use crate::graph::{Attribute, Slot, Step};
use crate::operators::{ATTEND, DENSE};
use crate::registry::Operator;

/// The steps, of which the last of each pattern now does it all. The others are left for `Graph::new` to drop.
pub fn fused(mut steps: Vec<Step>, outputs: &[Slot]) -> Vec<Step> {
    let (mut readers, mut writers) = (HashMap::new(), HashMap::new());
    for (position, step) in steps.iter().enumerate() {
        writers.extend(step.outputs.first().copied().flatten().map(|slot| (slot, position)));
    }
    for slot in steps.iter().flat_map(Step::reads).chain(outputs.iter().copied()) {
        *readers.entry(slot).or_insert(0) += 1;
    }
    let graph = Patterns { steps: &steps, readers, writers };
    let found = Vec::from_iter(steps.iter().map(|step| graph.attention(step).or_else(|| graph.dense(step))));
    steps.iter_mut().zip(found).for_each(|(step, fused)| fused.into_iter().for_each(|fused| *step = fused));
    steps
}

struct Patterns<'a> {
    steps: &'a [Step],
    readers: HashMap<Slot, usize>,
    writers: HashMap<Slot, usize>,
}

/// The inputs of a step that is this built-in operator.
fn inputs<const N: usize>(step: &Step, operator: &str) -> Option<[Slot; N]> {
    let inputs: [Option<Slot>; N] = step.inputs[..].try_into().ok().filter(|_| step.built_in == Some(operator))?;
    inputs.iter().all(Option::is_some).then(|| inputs.map(Option::unwrap_or_default))
}

/// `last` as another operator, with the attributes of `model`.
fn replacing(last: &Step, model: &Step, operator: Operator, inputs: Vec<Option<Slot>>) -> Step {
    let (place, outputs, attributes) = (last.place.clone(), last.outputs.clone(), model.attributes.clone());
    Step { place, built_in: None, operator, foreign: None, opset: model.opset, attributes, inputs, outputs }
}

impl Patterns<'_> {
    fn writer(&self, slot: Slot) -> Option<&Step> {
        Some(&self.steps[*self.writers.get(&slot)?])
    }

    /// The inputs of the `operator` that writes `slot`, if nothing else needs its result.
    fn only<const N: usize>(&self, slot: Slot, operator: &str) -> Option<[Slot; N]> {
        inputs(self.writer(slot).filter(|_| self.readers[&slot] == 1)?, operator)
    }

    /// A value without the second input of the `operator` that writes it, if that is so, and that input.
    fn peeled(&self, slot: Slot, operator: &str) -> (Slot, Option<Slot>) {
        self.only(slot, operator).map_or((slot, None), |[x, y]| (x, Some(y)))
    }

    /// `x · wᵀ + b`, where `b` may be left out.
    fn dense(&self, last: &Step) -> Option<Step> {
        let ([x, turned], b) = match inputs(last, "Add") {
            Some([a, b]) => self.only(a, "MatMul").zip(Some(Some(b))).or(self.only(b, "MatMul").zip(Some(Some(a))))?,
            None => (inputs(last, "MatMul")?, None),
        };
        let transpose = self.writer(turned)?;
        let [w] = inputs(transpose, "Transpose")?;
        let Attribute::Plain(order) = transpose.attributes.get("perm")? else { return None };
        (**order == List(vec![Int(1), Int(0)])).then(|| replacing(last, last, DENSE, vec![Some(x), Some(w), b]))
    }

    /// `softmax((q a) · (k b) c / d + mask) · v`, where NaN in the softmax may be replaced, and each factor left out.
    fn attention(&self, last: &Step) -> Option<Step> {
        let [weights, v] = inputs(last, "MatMul")?;
        // A dropout that is switched off is exported as an identity.
        let weights = self.only(weights, "Identity").map_or(weights, |[weights]| weights);
        let (weights, filler) = match self.only(weights, "Where") {
            Some([is_nan, filler, x]) if self.only(is_nan, "IsNaN") == Some([x]) => (x, Some(filler)),
            _ => (weights, None),
        };
        let softmax = self.writer(weights).filter(|_| self.readers[&weights] == 1 + usize::from(filler.is_some()))?;
        let [scores] = inputs(softmax, "Softmax")?;
        let (scores, mask) = self.peeled(scores, "Add");
        let (scores, d) = self.peeled(scores, "Div");
        let (scores, c) = self.peeled(scores, "Mul");
        let [(q, a), (k, b)] = self.only(scores, "MatMul")?.map(|side| self.peeled(side, "Mul"));
        Some(replacing(last, softmax, ATTEND, vec![Some(q), Some(k), Some(v), mask, filler, a, b, c, d]))
    }
}
