//! Compiles a primitive's `compose` function for one signature.

use super::RuleGraph;
use crate::ir::Type;
use crate::operand::trace::{self, Known, Role};
use crate::plan::Composition;
use crate::primitive::{Grouped, OpRef};
use crate::value::Abstracts;
use crate::{Abstract, Node, Operand, Result, error};

/// The composition, and the abstracts of its results.
pub(crate) fn compile_composition(op: OpRef<'_>, inputs: &[Abstract]) -> Result<(Composition, Abstracts)> {
    let mut outputs = Abstracts::new();
    let arguments = inputs.iter().cloned().map(Type::Tensor).collect();
    let expansion = RuleGraph::trace(op.declaration().name, Role::Composition, arguments, || {
        let parameter = |meta: &Abstract| trace::param(Known::Tensor(meta.clone())).map(Node::new);
        let items = inputs.iter().map(parameter).collect::<Result<Vec<_>>>()?;
        let composed = op.primitive.composed(Grouped { items: &items, groups: op.groups });
        let results = composed.ok_or_else(|| error!(General, "has no `compose` function"))??;
        outputs = results.iter().map(Node::meta).collect::<Result<_>>()?;
        trace::tuple(&results.iter().map(|result| result.value().for_user()).collect::<Vec<_>>())
    })?;
    Ok((expansion.compile()?.into_composition(), outputs))
}
