//! Traces a primitive's `compose` function for one signature.

use super::RuleGraph;
use crate::ir::Type;
use crate::operand::trace::{self, Known, Role};
use crate::plan::Composition;
use crate::primitive::OpRef;
use crate::rule::storage;
use crate::util::CollectCold;
use crate::value::Abstracts;
use crate::{Abstract, Node, Operand, Result, Tensor};

/// The composition, and the abstracts of its results.
pub(crate) fn compile_composition(op: OpRef<'_>, inputs: &[Abstract]) -> Result<(Composition, Abstracts)> {
    let (graph, outputs) = trace_composition(op, inputs)?;
    Ok((graph.compile()?.into_composition(), outputs))
}

pub(crate) fn trace_composition(op: OpRef<'_>, inputs: &[Abstract]) -> Result<(RuleGraph, Abstracts)> {
    let mut outputs = Abstracts::new();
    let graph = trace_function(op.declaration().name, inputs, &mut |inputs| {
        let items: Vec<Node> = inputs.iter().cloned().map(Node::new).collect_cold();
        let results = storage::composition(op, &items)?;
        outputs = results.iter().map(Node::meta).collect_cold::<Result<_>>()?;
        Ok(results.iter().map(|result| result.value().for_user()).collect_cold())
    })?;
    Ok((graph, outputs))
}

/// A graph from tensors of these abstracts to a tuple.
pub(crate) fn trace_function(
    name: &'static str,
    inputs: &[Abstract],
    body: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<RuleGraph> {
    RuleGraph::trace(name, Role::Composition, inputs.iter().cloned().map(Type::Tensor).collect_cold(), || {
        let parameters = inputs.iter().map(|meta| trace::param(Known::Tensor(meta.clone())));
        trace::tuple(&body(&parameters.collect_cold::<Result<Vec<_>>>()?)?)
    })
}
