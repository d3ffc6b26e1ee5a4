//! Rewrites a function that takes derivatives as the calls that it comes to.
//!
//! A transform multiplies the tuples, closures and tapes of a graph, used or not. Without this, each order of a
//! derivative would take several times as long to compile as the one before.

use std::sync::Arc;

use super::program::Action;
use super::specialize::specialize_to_differentiate;
use crate::Abstract;
use crate::ir::{Body, Code, Graph, Kind, Site, Type, Var};
use crate::plan::Call;
use crate::value::{Array, Layout};

/// A graph with the values and derivatives of `code`, which returns a tuple of tensors, for these abstracts of its
/// captures and then its parameters. There is none if more than plain calls on dense tensors is left.
pub(crate) fn flattened(code: &Code, metas: &[Abstract]) -> Option<Code> {
    let Body::Graph(nested) = code.body() else { return None };
    let mut types = metas.iter().cloned().map(Type::Tensor);
    let function = Type::Closure(code.clone(), types.by_ref().take(nested.captures.len()).collect());
    let program = specialize_to_differentiate(std::iter::once(function).chain(types).collect()).ok()?;
    let [function] = &program.functions[..] else { return None };
    let [only] = &function.instructions[..] else { return None };
    let Action::Run(block) = &only.action else { return None };

    let mut graph = Graph { flags: nested.flags, ..Graph::default() };
    let given: Vec<Var> =
        graph.add_captures(nested.captures.len()).chain(graph.add_params(nested.params.len())).collect();
    let mut registers = vec![None; function.registers];
    function
        .params
        .iter()
        .zip(given)
        .for_each(|(reg, var)| reg.iter().for_each(|&reg| registers[reg as usize] = Some(var)));
    let mut vars: Vec<Var> = only.reads().map(|reg| registers[reg as usize]).collect::<Option<_>>()?;
    vars.extend(block.constants.iter().map(|constant| graph.push(Kind::Constant(constant.clone()), [])));
    for statement in &block.statements {
        let call = Some(&statement.call).filter(|call| is_plain(call))?;
        let (op, carries, scope) = (call.op.clone(), call.carries.clone(), call.scope.clone());
        let site = Arc::new(Site { op, carries, scope, caller: statement.origin.caller, place: None });
        let inputs = statement.inputs.iter().map(|&reg| vars[reg as usize]).collect();
        vars.extend(graph.push_many(Kind::Primitive(site), inputs, call.outputs.len(), false));
    }
    let mut computed = block.outputs.iter().map(|&reg| vars[reg as usize]);
    let result = |ty: &Type| match ty {
        Type::Tensor(_) => computed.next(),
        Type::Zeros(meta) => Some(graph.push(Kind::Constant(Array::symbolic_zeros(meta.clone())), [])),
        _ => None,
    };
    let results: Vec<Var> = function.result.ty.elements().into_iter().map(result).collect::<Option<_>>()?;
    graph.output = graph.push(Kind::MakeTuple, results);
    (only.result.leaves == function.result.leaves).then(|| Code::new(code.name().clone(), Body::Graph(graph)))
}

fn is_plain(call: &Call) -> bool {
    let is_dense = call.inputs.iter().chain(&call.outputs).all(|meta| meta.layout == Layout::Dense);
    is_dense && !call.declaration.effects && !call.declaration.collective && call.scope.watch().is_none()
}
