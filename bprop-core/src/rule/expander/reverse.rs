//! Expands a rule into a graph of n + 2 parameters: the inputs, `out` and `dout`. It returns the n gradients.

use std::sync::Arc;

use super::expansion::{RowDouts, RuleGraph, cached};
use super::meaning::mark_gradients;
use super::unwritten::{NotWritten, refused};
use super::{Builder, values};
use crate::ir::{Kind, Type};
use crate::operand::trace::{self, Known, Role};
use crate::plan::Call;
use crate::primitive::{InputDeclaration, Mask, input_names};
use crate::rule::anomaly::Checks;
use crate::rule::registry::{COMPOSE_ADVICE, OnComplex};
use crate::rule::storage::{WideCall, is_complex_call, require_complex_rule};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, Argument, Arity, BpropHandle, Error, ErrorKind, Node, Operand, Result, Tensor, ensure, error};

/// `needs` says which inputs need gradients, and `present` which outputs have one.
pub(crate) fn expand(call: &Call, handle: &BpropHandle, needs: &[bool], present: &[bool]) -> Result<Arc<RuleGraph>> {
    expand_for(call, handle, needs, present, std::iter::empty())
}

/// [`expand`], given the abstracts of the douts, some of which may be row-sparse.
pub(crate) fn expand_for<'a>(
    call: &Call,
    handle: &BpropHandle,
    needs: &[bool],
    present: &[bool],
    douts: impl Iterator<Item = Option<&'a Abstract>>,
) -> Result<Arc<RuleGraph>> {
    let of_rows =
        |(at, meta): (usize, Option<&Abstract>)| Some((at, meta.filter(|meta| meta.is_row_sparse())?.clone()));
    expand_as(call, handle, needs, present, douts.enumerate().filter_map(of_rows).collect_cold(), false)
}

/// If it `is_transposed`, its douts only stand for themselves, and their zeros are never strong.
pub(super) fn expand_as(
    call: &Call,
    handle: &BpropHandle,
    needs: &[bool],
    present: &[bool],
    rows: RowDouts,
    is_transposed: bool,
) -> Result<Arc<RuleGraph>> {
    let (needs, is_strong) = (&needs[..call.tensors().len()], !is_transposed && Scope::current().has_strong_zeros());
    let flags = needs.iter().chain(present).copied().chain([is_strong]).collect_cold();
    cached(call, Some(handle.id()), flags, rows.clone(), || {
        let (arguments, checks) = (signature(call, present, &rows), Checks::of_gradients(call, handle));
        // A rule may hold narrow constants, which only narrow inputs fit.
        let wide = WideCall::of(call)
            .filter(|_| rows.is_empty())
            .and_then(|wide| Some((expand_as(&wide.0, handle, needs, present, Vec::new(), is_transposed).ok()?, wide)));
        let mut is_composed = false;
        let expansion = RuleGraph::trace(call.declaration.name, Role::Rule, arguments.clone(), || {
            let mut builder = builder(call, handle, needs, &arguments, is_strong)?;
            if let Some((rule, wide)) = &wide {
                is_composed = rule.is_composed;
                return through_wide_rule(call, wide, rule, &builder, &checks);
            }
            if handle.on_complex() == OnComplex::Holomorphic && is_complex_call(call) {
                builder.conjugate();
            }
            let gradients = handle.run(&builder);
            is_composed = gradients.as_ref().is_ok_and(|gradients| builder.has_composed(gradients));
            if !is_composed {
                require_complex_rule(call, handle)?;
            }
            results(call, handle, &builder, &gradients?, &checks)
        });
        let mut expansion = expansion.map_err(|error| in_rule(call, handle, error))?;
        expansion.is_composed = is_composed;
        Ok(expansion)
    })
}

/// What the graph of a narrow call returns, given the `rule` of its wide one.
fn through_wide_rule(
    call: &Call,
    wide: &WideCall,
    rule: &RuleGraph,
    builder: &Builder,
    checks: &Checks,
) -> Result<Tensor> {
    let (inputs, douts) = (WideCall::widen(&values(&builder.inputs))?, values(&builder.douts));
    let (outs, wide_douts) = (wide.outputs(&inputs, &values(&builder.outs))?, WideCall::widen(&douts)?);
    let found = apply_rule(&wide.0, rule, &builder.needs, [&inputs, &outs, &wide_douts])?;
    let mut found = found.iter();
    gradients_by_input(call, &mut |position| match builder.needs[position].then(|| found.next()).flatten() {
        Some(gradient) => checks.guard(position, WideCall::narrow(gradient, call.inputs[position].dtype)?, &douts),
        None => trace::zero(),
    })
}

/// Calls the graph of a rule, and gives the gradients that are needed.
pub(crate) fn apply_rule(
    call: &Call,
    rule: &RuleGraph,
    needs: &[bool],
    [inputs, outs, douts]: [&[Tensor]; 3],
) -> Result<Vec<Tensor>> {
    let function = trace::push(Kind::Closure(rule.code.clone()), [], Known::Anything)?;
    let by_input = trace::call(&function, &rule_arguments(call, inputs, outs, douts)?)?;
    let mut found = Vec::new();
    for (index, (input, positions)) in call.op.as_ref().inputs().enumerate() {
        let own = trace::part(&by_input, index)?;
        for (member, position) in positions.enumerate().filter(|&(_, position)| needs[position]) {
            let gradient = if input.arity == Arity::Tuple { trace::part(&own, member)? } else { own.clone() };
            found.push(trace::like(&gradient, &inputs[position])?);
        }
    }
    Ok(found)
}

fn in_rule(call: &Call, handle: &BpropHandle, error: Error) -> Error {
    error.within(call.declaration.name, Some(&format!("in the rule at {}", handle.location())))
}

pub(super) fn refuse_residuals(call: &Call, needs: &[bool]) -> Result<()> {
    let mut inputs = call.op.as_ref().owners().zip(call.tensors()).zip(needs);
    match inputs.find(|&((_, meta), &needed)| needed && meta.layout == Layout::Residual) {
        Some(((input, _), _)) => {
            Err(error!(General, "cannot differentiate through the opaque residual `{}`; {COMPOSE_ADVICE}", input.name))
        }
        None => Ok(()),
    }
}

fn signature(call: &Call, present: &[bool], rows: &RowDouts) -> Vec<Type> {
    let tensors = |metas: &[Abstract]| metas.iter().cloned().map(Type::Tensor).collect_cold::<Vec<_>>();
    let one_or_tuple = |mut types: Vec<Type>, is_tuple: bool| {
        if is_tuple { Type::Tuple(types.into()) } else { types.pop().unwrap_or(Type::Zero) }
    };
    let inputs = call
        .op
        .as_ref()
        .inputs()
        .map(|(input, at)| one_or_tuple(tensors(&call.inputs[at]), input.arity == Arity::Tuple));
    let dout = |(at, (out, &present)): (usize, (&Abstract, &bool))| {
        let meta = rows.iter().find(|dout| dout.0 == at).map_or_else(|| out.gradient(), |dout| dout.1.clone());
        if present { Type::Tensor(meta) } else { Type::Zeros(meta) }
    };
    let outputs = [tensors(&call.outputs), call.outputs.iter().zip(present).enumerate().map(dout).collect_cold()];
    inputs.chain(outputs.map(|types| one_or_tuple(types, call.declaration.output_count() != Some(1)))).collect_cold()
}

/// One traced value for each declared input of a call, given one for each of its tensors.
pub(super) fn by_input(call: &Call, values: &[Tensor]) -> Result<Vec<Tensor>> {
    let group = |(input, at): (&InputDeclaration, std::ops::Range<usize>)| match (input.arity, &values[at]) {
        (Arity::Tuple, members) => trace::tuple(members),
        (_, members) => members.first().cloned().map_or_else(trace::zero, Ok),
    };
    call.op.as_ref().inputs().map(group).collect_cold()
}

/// What the graph of a rule is called on.
pub(crate) fn rule_arguments(call: &Call, inputs: &[Tensor], outs: &[Tensor], douts: &[Tensor]) -> Result<Vec<Tensor>> {
    let is_single = call.declaration.output_count() == Some(1);
    let by_output = |values: &[Tensor]| if is_single { Ok(values[0].clone()) } else { trace::tuple(values) };
    Ok([by_input(call, inputs)?, vec![by_output(outs)?, by_output(douts)?]].concat())
}

/// Declares a parameter, and gives a node for each tensor in it.
fn parameter(ty: &Type, is_derivative: bool) -> Result<Vec<Node>> {
    let known = |ty: &Type| ty.meta().cloned().map_or(Known::Anything, Known::Tensor);
    let whole = trace::derivative_param(known(ty), is_derivative)?;
    let node = |(index, element): (usize, &Type)| match (ty, element) {
        (_, Type::Zeros(meta)) => Ok(Node::new(Tensor::symbolic_zeros(meta.clone()))),
        (Type::Tuple(_), _) => trace::item(&whole, index, known(element)).map(Node::new),
        _ => Ok(Node::new(whole.clone())),
    };
    ty.elements().into_iter().filter(|element| element.meta().is_some()).enumerate().map(node).collect_cold()
}

fn builder(call: &Call, handle: &BpropHandle, needs: &[bool], arguments: &[Type], is_strong: bool) -> Result<Builder> {
    refuse_residuals(call, needs)?;
    let parameters = arguments.iter().enumerate().map(|(at, ty)| parameter(ty, is_strong && at + 1 == arguments.len()));
    let mut parameters = parameters.collect_cold::<Result<Vec<_>>>()?;
    let (douts, outs) = (parameters.pop().unwrap_or_default(), parameters.pop().unwrap_or_default());
    // An untyped rule, such as a Python bprop, is written for dense tensors.
    let seen = |dout: Node| if handle.is_typed() { Ok(dout) } else { dout.value().without_rows().map(Node::new) };
    let douts = douts.into_iter().map(seen).collect_cold::<Result<_>>()?;
    let (op, needs, composed) = (call.op.clone(), Mask::from(needs), Default::default());
    Ok(Builder { op, inputs: parameters.concat(), outs, douts, needs, composed, is_conjugated: false })
}

/// What the graph returns for the gradients that a rule gave.
fn results(
    call: &Call,
    handle: &BpropHandle,
    builder: &Builder,
    given: &[Argument<Node>],
    checks: &Checks,
) -> Result<Tensor> {
    let (found, expected) = (given.len(), call.declaration.inputs.len());
    ensure!(found == expected, General, "returned {found} gradients for {expected} inputs");
    let (needs, douts) = (&builder.needs, values(&builder.douts));
    let (mut gradients, mut unwritten) = (vec![None; needs.len()], Mask::from_elem(false, needs.len()));
    for ((input, at), gradient) in call.op.as_ref().inputs().zip(given) {
        if !needs[at.clone()].contains(&true) || (matches!(gradient, Argument::None) && !handle.is_typed()) {
            continue;
        }
        let (name, found, expected) = (input.name, gradient.as_slice().len(), at.len());
        ensure!(found == expected, General, "returned {found} gradients for the {expected} tensors of `{name}`");
        for (position, &gradient) in at.zip(gradient.as_slice()).filter(|&(position, _)| needs[position]) {
            match fitted(call, input, gradient, builder.inputs[position]) {
                Err(error) if NotWritten::caused(&error) => unwritten[position] = true,
                fitted => gradients[position] = fitted?.map(|gradient| builder.conjugated(gradient)),
            }
        }
    }
    if call.declaration.has_meaning && handle.is_derivative() && !is_complex_call(call) {
        mark_gradients(call, &builder.inputs, &builder.douts, &mut gradients)?;
    }
    let mut result = |position: usize| match &gradients[position] {
        Some(gradient) => checks.guard(position, gradient.clone(), &douts),
        None if unwritten[position] => {
            let error = error!(General, "the gradient of `{}` is not written", input_names(call.op.as_ref())[position]);
            refused(in_rule(call, handle, error.with_source(NotWritten)), values(&builder.inputs).iter().chain(&douts))
        }
        None => trace::zero(),
    };
    gradients_by_input(call, &mut result)
}

/// The tuple that a rule's graph returns, given the gradient at each position.
fn gradients_by_input(call: &Call, result: &mut dyn FnMut(usize) -> Result<Tensor>) -> Result<Tensor> {
    let of_input = |(input, at): (&InputDeclaration, std::ops::Range<usize>)| {
        let mut each = at.map(&mut *result).collect_cold::<Result<Vec<_>>>()?;
        if input.arity == Arity::Tuple || each.is_empty() { trace::tuple(&each) } else { Ok(each.swap_remove(0)) }
    };
    trace::tuple(&call.op.as_ref().inputs().map(of_input).collect_cold::<Result<Vec<_>>>()?)
}

/// Sums a broadcast gradient back to its input's shape, and checks that it is like the input. A zero is `None`.
fn fitted(call: &Call, declared: &InputDeclaration, gradient: Node, input: Node) -> Result<Option<Tensor>> {
    let (gradient, expected) = (gradient.value().checked()?, input.meta()?.gradient());
    let like = if call.declaration.row_sparse_dout { trace::like_or_rows } else { trace::like };
    let Some(found) = gradient.known_meta() else { return like(&gradient, &input.value()).map(Some) };
    let is_wider = expected.shape.broadcast(&found.shape).is_ok_and(|common| common == found.shape);
    let fits = call.declaration.broadcasts && is_wider || found.shape == expected.shape;
    if !fits || found.dtype != expected.dtype || found.has_pattern() {
        let (kind, name) = (if fits { ErrorKind::Type } else { ErrorKind::Value }, declared.name);
        let advice = if is_wider && !fits { "; it looks like a missing sum, which `sum_to` makes" } else { "" };
        return Err(Error::new(
            kind,
            format_args!("the gradient of `{name}` is {found}, but `{name}` is {expected}{advice}"),
        ));
    }
    if gradient.is_symbolic_zero() {
        Ok(None)
    } else {
        Node::new(gradient).sum_to(expected.shape).value().checked().map(Some)
    }
}
