//! Rewrites a function that takes derivatives as the calls that it comes to.
//!
//! A transform multiplies the tuples, closures and tapes of a graph, used or not. Without this, each order of a
//! derivative would take several times as long to compile as the one before.

use std::sync::Arc;

use crate::Abstract;
use crate::engine::flow::straight;
use crate::ir::{Body, Code, Graph, Kind, Site, Var};
use crate::util::CollectCold;

/// A graph with the values and derivatives of `code`, which returns a tuple of tensors, for these abstracts of its
/// captures and then its parameters. There is none if more than plain calls on dense tensors is left.
pub(crate) fn flattened(code: &Code, metas: &[Abstract]) -> Option<Code> {
    let (Body::Graph(nested), block) = (code.body(), straight(code, metas)?) else { return None };
    let mut graph = Graph { flags: nested.flags, ..Graph::default() };
    let mut vars: Vec<Var> =
        graph.add_captures(nested.captures.len()).chain(graph.add_params(nested.params.len())).collect_cold();
    vars.extend(block.constants.iter().map(|constant| graph.push(Kind::Constant(constant.clone()), [])));
    for statement in &block.statements {
        let call = &statement.call;
        let (op, carries, scope) = (call.op.clone(), call.carries.clone(), call.scope.clone());
        let site = Arc::new(Site { op, carries, scope, caller: statement.origin.caller, place: None });
        let inputs = statement.inputs.iter().map(|&reg| vars[reg as usize]).collect_cold();
        vars.extend(graph.push_many(Kind::Primitive(site), inputs, call.outputs.len(), false));
    }
    graph.output = graph.push(Kind::MakeTuple, block.outputs.iter().map(|&reg| vars[reg as usize]));
    Some(Code::new(code.name().clone(), Body::Graph(graph)))
}
