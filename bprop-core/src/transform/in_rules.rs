//! The transforms that a rule may use, as methods of its builder.

use super::{cond, vjp};
use crate::operand::{Outputs, Report, Tensors};
use crate::rule::expander::meaning::is_residual;
use crate::rule::expander::{Gradients, values};
use crate::rule::storage;
use crate::util::CollectCold;
use crate::{Argument, Builder, Node, Operand, Result, Tensor, error};

impl Builder {
    /// Branches on data: `condition` is a bool of rank 0, and only the chosen arm runs.
    ///
    /// Each arm returns a node or a tuple of them, with the same dtypes and shapes.
    pub fn conditional<R: Outputs<Node>>(
        &self,
        condition: Node,
        then: impl FnOnce() -> R,
        otherwise: impl FnOnce() -> R,
    ) -> R {
        let results =
            cond(&condition.value(), || then().to_results().into_vec(), || otherwise().to_results().into_vec());
        R::from_results(results.map(Tensors::from))
    }

    /// The gradients that follow from the rules of the primitives in this one's `compose`.
    ///
    /// A rule whose whole body is `ib.through_composition()` says that nothing better is needed.
    pub fn through_composition<G: Gradients>(&self) -> Result<G> {
        self.composed_gradients().map(G::from_arguments)
    }

    fn composed_gradients(&self) -> Result<Vec<Argument<Node>>> {
        let needed: Vec<Tensor> =
            self.inputs.iter().filter(|&&node| self.needs_grad(node)).map(|node| node.value()).collect_cold();
        let compose = |needed: &Vec<Tensor>| {
            let items = self.replacing_needed(needed, |constant| constant);
            let composed = storage::written(self.op.as_ref(), &items);
            let outputs =
                composed.ok_or_else(|| error!(General, "`through_composition` needs a `compose` function"))??;
            Ok(values(&outputs).into_vec())
        };
        let has_residual =
            |out: &Node| self.op.as_ref().declaration().has_meaning && out.meta().is_ok_and(|meta| is_residual(&meta));
        let douts = self
            .douts
            .iter()
            .zip(&self.outs)
            .filter(|(_, out)| !has_residual(out))
            .map(|(dout, _)| self.conjugated(dout.value()));
        let gradients = vjp(compose, &needed)?.1.reporting(Report::AsInRules).apply(&douts.collect_cold())?;
        let gradients: Vec<Tensor> = gradients.into_iter().map(|gradient| self.conjugated(gradient)).collect_cold();
        let gradients = self.replacing_needed(&gradients, Node::out_zeros);
        self.composed.get_or_init(|| gradients.clone());
        Ok((0..self.op.groups.len()).map(|input| self.argument(&gradients, input)).collect_cold())
    }

    fn replacing_needed(&self, replacements: &[Tensor], other: impl Fn(Node) -> Node) -> Vec<Node> {
        let mut replacements = replacements.iter().cloned().map(Node::new);
        let pick = |(&input, &needed): (&Node, &bool)| {
            needed.then(|| replacements.next()).flatten().unwrap_or_else(|| other(input))
        };
        self.inputs.iter().zip(&self.needs).map(pick).collect_cold()
    }
}
