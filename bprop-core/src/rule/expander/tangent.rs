//! A primitive's forward derivative: its own `tangent` function, that of the composition beside its kernel, or
//! else the transpose of its rule in `dout`.

use std::sync::Arc;

use super::expansion::{RuleGraph, cached};
use super::linearity::require_linear;
use super::meaning::{Meaning, is_residual};
use super::reverse::{by_input, expand_as, refuse_residuals, rule_arguments};
use super::values;
use crate::engine::graph::k_transform;
use crate::ir::{Kind, Type};
use crate::operand::context::with_simplification;
use crate::operand::trace::{self, Known, Role};
use crate::plan::Call;
use crate::primitive::Grouped;
use crate::primitive::Mask;
use crate::rule::anomaly::{self, Checks};
use crate::rule::registry::resolve_declared;
use crate::rule::storage::{WideCall, is_complex_call, require_complex_rule};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, Node, Operand, Result, Tensor, ensure};

/// A graph from the inputs, the outputs and the inputs' tangents to the outputs' tangents. `moving` says which
/// inputs have a tangent.
pub(crate) fn expand_tangent(call: &Call, moving: &[bool]) -> Result<Arc<RuleGraph>> {
    let moving = &moving[..call.tensors().len()];
    cached(call, None, moving.into(), Vec::new(), || {
        let tangent = |(meta, &moves): (&Abstract, &bool)| {
            if moves { Type::Tensor(meta.gradient()) } else { Type::Zeros(meta.gradient()) }
        };
        let given = call.tensors().iter().chain(&call.outputs).cloned().map(Type::Tensor);
        let arguments: Vec<Type> = given.chain(call.tensors().iter().zip(moving).map(tangent)).collect_cold();
        let (name, checks) = (call.declaration.name, Checks::of_tangents(call));
        let expansion =
            RuleGraph::trace(name, Role::Composition, arguments.clone(), || run(call, moving, &arguments, &checks));
        expansion.map_err(|error| {
            if error.primitive() == Some(name) { error } else { error.within(name, Some("in the forward derivative")) }
        })
    })
}

fn run(call: &Call, moving: &[bool], arguments: &[Type], checks: &Checks) -> Result<Tensor> {
    refuse_residuals(call, moving)?;
    let (first_tangent, is_strong) = (arguments.len() - moving.len(), Scope::current().has_strong_zeros());
    let parameter = |(at, ty): (usize, &Type)| {
        let known = ty.meta().cloned().map_or(Known::Anything, Known::Tensor);
        let value = trace::derivative_param(known, is_strong && at >= first_tangent)?;
        Ok(if let Type::Zeros(meta) = ty { Tensor::symbolic_zeros(meta.clone()) } else { value })
    };
    let parameters = arguments.iter().enumerate().map(parameter).collect_cold::<Result<Vec<_>>>()?;
    let (inputs, rest) = parameters.split_at(moving.len());
    let (outs, tangents) = rest.split_at(call.outputs.len());

    let [input_nodes, tangent_nodes] =
        [inputs, tangents].map(|values| values.iter().cloned().map(Node::new).collect_cold::<Vec<_>>());
    let grouped = |items| Grouped { items, groups: &call.op.groups };
    let results = if let Some(wide) = WideCall::of(call)
        && let Ok(rule) = expand_tangent(&wide.0, moving)
    {
        through_wide_rule(call, &wide, &rule, [inputs, outs, tangents])?
    } else if let Some(given) = call.op.primitive.tangents(grouped(&input_nodes), grouped(&tangent_nodes)) {
        if is_complex_call(call) && !call.declaration.is_internal() {
            require_complex_rule(call, &resolve_declared(call.declaration)?.into_handle()?)?;
        }
        stretched(call, given?)?
    } else {
        derived(call, moving, inputs, outs, tangents)?
    };
    let typed = |(index, (result, meta)): (usize, (&Tensor, &Abstract))| match meta.layout {
        // A residual stands for its own tangent, so that a derivative through it is noticed and refused.
        Layout::Residual => Ok(outs[index].clone()),
        _ if meta.dtype.has_gradient() => checks.guard(index, trace::like(result, &outs[index])?, tangents),
        _ => trace::zero(),
    };
    trace::tuple(&results.iter().zip(&call.outputs).enumerate().map(typed).collect_cold::<Result<Vec<_>>>()?)
}

/// The tangents of a narrow call, given the forward derivative of its wide one.
fn through_wide_rule(
    call: &Call,
    wide: &WideCall,
    rule: &RuleGraph,
    [inputs, outs, tangents]: [&[Tensor]; 3],
) -> Result<Vec<Tensor>> {
    let (inputs, tangents) = (WideCall::widen(inputs)?, WideCall::widen(tangents)?);
    let outs = wide.outputs(&inputs, outs)?;
    let function = trace::push(Kind::Closure(rule.code.clone()), [], Known::Anything)?;
    let found = trace::call(&function, inputs.iter().chain(&outs).chain(&tangents))?;
    let narrowed = |(at, meta): (usize, &Abstract)| match meta.dtype.has_gradient() {
        true => WideCall::narrow(&trace::like(&trace::part(&found, at)?, &outs[at])?, meta.dtype),
        false => trace::zero(),
    };
    call.outputs.iter().enumerate().map(narrowed).collect_cold()
}

/// One tangent for each output, given one for each that is not a residual.
fn with_residuals(call: &Call, mut tangents: Vec<Tensor>) -> Vec<Tensor> {
    let residuals = || call.outputs.iter().enumerate().filter(|(_, meta)| is_residual(meta));
    if tangents.len() + residuals().count() == call.outputs.len() {
        residuals().for_each(|(at, meta)| tangents.insert(at, Tensor::symbolic_zeros(meta.clone())));
    }
    tangents
}

fn stretched(call: &Call, tangents: Vec<Node>) -> Result<Vec<Tensor>> {
    let tangents = with_residuals(call, values(&tangents).into_vec());
    let (found, expected) = (tangents.len(), call.outputs.len());
    ensure!(found == expected, General, "`tangent` returned {found} tangents for {expected} outputs");
    let stretch =
        |(tangent, meta): (Tensor, &Abstract)| match call.declaration.broadcasts && tangent.shape() != meta.shape {
            true => crate::ops::BroadcastToExt::broadcast_to(&Node::new(tangent), &meta.shape).value(),
            false => tangent,
        };
    Ok(tangents.into_iter().zip(&call.outputs).map(stretch).collect_cold())
}

/// The tangents of a primitive without a `tangent` function.
fn derived(
    call: &Call,
    moving: &[bool],
    inputs: &[Tensor],
    outs: &[Tensor],
    tangents: &[Tensor],
) -> Result<Vec<Tensor>> {
    let composed = || Ok(with_residuals(call, Meaning::of(call, moving.into()).tangents(inputs, tangents)?));
    let handle = resolve_declared(call.declaration)?.into_handle()?;
    if call.declaration.has_meaning && handle.is_derivative() && !is_complex_call(call) {
        return composed();
    }
    let present: Mask = call.outputs.iter().map(|meta| meta.dtype.has_gradient()).collect_cold();
    let rule = anomaly::transposing(&Scope::current())
        .enter(|| expand_as(call, &handle, moving, &present, Vec::new(), true))?;
    match require_linear(with_simplification(|| rule.compile())?.program(), inputs.len() + outs.len()) {
        Ok(()) => transposed(call, &rule, inputs, outs, tangents),
        // The tape of a loop or a branch is linear, though the proof cannot follow it.
        Err(_) if rule.is_composed => composed(),
        Err(error) => Err(error),
    }
}

/// The rule is linear in `dout`, so its own gradient in `dout`, at any `dout`, is the forward derivative.
fn transposed(
    call: &Call,
    rule: &RuleGraph,
    inputs: &[Tensor],
    outs: &[Tensor],
    tangents: &[Tensor],
) -> Result<Vec<Tensor>> {
    let douts: Vec<Tensor> =
        call.outputs.iter().map(|meta| Tensor::from_concrete(Array::zeros(meta.gradient()))).collect_cold();
    let arguments = rule_arguments(call, inputs, outs, &douts)?;
    let only_dout = vec![false; arguments.len() - 1];
    let k = trace::push(Kind::Closure(k_transform(&rule.code, only_dout, true)?), [], Known::Anything)?;
    let tape = trace::item(&trace::call(&k, &arguments)?, 1, Known::Anything)?;
    let gradients = trace::call(&tape, [&trace::tuple(&by_input(call, tangents)?)?])?;
    let of_dout = trace::part(&gradients, arguments.len())?;
    if call.declaration.output_count() == Some(1) {
        Ok(vec![of_dout])
    } else {
        (0..outs.len()).map(|index| trace::part(&of_dout, index)).collect_cold()
    }
}
