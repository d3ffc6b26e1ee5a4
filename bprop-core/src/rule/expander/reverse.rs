//! Expands a rule into a graph of n + 2 parameters: the inputs, `out` and `dout`. It returns the n gradients.

use std::sync::Arc;

use super::Builder;
use super::expansion::{RowDouts, RuleGraph, cached};
use crate::ir::Type;
use crate::operand::Tensors;
use crate::operand::trace::{self, Known, Role};
use crate::plan::Call;
use crate::primitive::InputDeclaration;
use crate::primitive::Mask;
use crate::rule::anomaly::Checks;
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
    let needs = &needs[..call.tensors().len()];
    let of_rows =
        |(at, meta): (usize, Option<&Abstract>)| Some((at, meta.filter(|meta| meta.is_row_sparse())?.clone()));
    let rows: RowDouts = douts.enumerate().filter_map(of_rows).collect();
    cached(call, Some(handle.id()), needs.iter().chain(present).copied().collect(), rows.clone(), || {
        let (arguments, checks) = (signature(call, present, &rows), Checks::of_gradients(call, handle));
        let expansion = RuleGraph::trace(call.declaration.name, Role::Rule, arguments.clone(), || {
            run(call, handle, needs, &arguments, &checks)
        });
        expansion.map_err(|error| {
            error.within(call.declaration.name, Some(&format!("in the rule at {}", handle.location())))
        })
    })
}

pub(super) fn refuse_residuals(call: &Call, needs: &[bool]) -> Result<()> {
    let mut inputs = call.op.as_ref().owners().zip(call.tensors()).zip(needs);
    match inputs.find(|&((_, meta), &needed)| needed && meta.layout == Layout::Residual) {
        Some(((input, _), _)) => {
            Err(error!(General, "cannot differentiate through the opaque residual `{}`", input.name))
        }
        None => Ok(()),
    }
}

fn signature(call: &Call, present: &[bool], rows: &RowDouts) -> Vec<Type> {
    let tensors = |metas: &[Abstract]| metas.iter().cloned().map(Type::Tensor).collect::<Vec<_>>();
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
    let outputs = [tensors(&call.outputs), call.outputs.iter().zip(present).enumerate().map(dout).collect()];
    inputs.chain(outputs.map(|types| one_or_tuple(types, call.declaration.output_count() != Some(1)))).collect()
}

/// Declares a parameter, and gives a node for each tensor in it.
fn parameter(ty: &Type) -> Result<Vec<Node>> {
    let known = |ty: &Type| ty.meta().cloned().map_or(Known::Anything, Known::Tensor);
    let whole = trace::param(known(ty))?;
    let node = |(index, element): (usize, &Type)| match (ty, element) {
        (_, Type::Zeros(meta)) => Ok(Node::new(Tensor::symbolic_zeros(meta.clone()))),
        (Type::Tuple(_), _) => trace::item(&whole, index, known(element)).map(Node::new),
        _ => Ok(Node::new(whole.clone())),
    };
    ty.elements().into_iter().filter(|element| element.meta().is_some()).enumerate().map(node).collect()
}

fn run(call: &Call, handle: &BpropHandle, needs: &[bool], arguments: &[Type], checks: &Checks) -> Result<Tensor> {
    refuse_residuals(call, needs)?;
    let mut parameters = arguments.iter().map(parameter).collect::<Result<Vec<_>>>()?;
    let (douts, outs) = (parameters.pop().unwrap_or_default(), parameters.pop().unwrap_or_default());
    // An untyped rule, such as a Python bprop, is written for dense tensors.
    let seen = |dout: Node| if handle.is_typed() { Ok(dout) } else { dout.value().without_rows().map(Node::new) };
    let douts = douts.into_iter().map(seen).collect::<Result<_>>()?;
    let builder = Builder { op: call.op.clone(), inputs: parameters.concat(), outs, douts, needs: Mask::from(needs) };
    let gradients = handle.run(&builder)?;
    let (found, expected) = (gradients.len(), call.declaration.inputs.len());
    ensure!(found == expected, General, "returned {found} gradients for {expected} inputs");

    let (mut results, douts) = (Vec::new(), builder.douts.iter().map(|dout| dout.value()).collect::<Tensors>());
    for ((input, at), gradient) in call.op.as_ref().inputs().zip(&gradients) {
        let is_zero = !needs[at.clone()].contains(&true) || (matches!(gradient, Argument::None) && !handle.is_typed());
        let (name, found, expected) = (input.name, gradient.as_slice().len(), at.len());
        ensure!(
            is_zero || found == expected,
            General,
            "returned {found} gradients for the {expected} tensors of `{name}`"
        );
        let one = |(index, position): (usize, usize)| match !is_zero && needs[position] {
            true => fitted(call, input, gradient.as_slice()[index], builder.inputs[position])?
                .map_or_else(trace::zero, |gradient| checks.guard(position, gradient, &douts)),
            false => trace::zero(),
        };
        let mut each = at.enumerate().map(one).collect::<Result<Vec<_>>>()?;
        results.push(if input.arity == Arity::Tuple || each.is_empty() {
            trace::tuple(&each)?
        } else {
            each.swap_remove(0)
        });
    }
    trace::tuple(&results)
}

/// Sums a broadcast gradient back to its input's shape, and checks that it is like the input. A zero is `None`.
fn fitted(call: &Call, declared: &InputDeclaration, gradient: Node, input: Node) -> Result<Option<Tensor>> {
    let (gradient, expected) = (gradient.value().checked()?, input.meta()?.gradient());
    let like = if call.declaration.row_sparse_dout { trace::like_or_rows } else { trace::like };
    let Some(found) = gradient.known_meta() else { return like(&gradient, &input.value()).map(Some) };
    let stretched =
        call.declaration.broadcasts && expected.shape.broadcast(&found.shape).is_ok_and(|common| common == found.shape);
    let fits = stretched || found.shape == expected.shape;
    if !fits || found.dtype != expected.dtype || found.has_pattern() {
        let (kind, name) = (if fits { ErrorKind::Type } else { ErrorKind::Value }, declared.name);
        return Err(Error::new(kind, format_args!("the gradient of `{name}` is {found}, but `{name}` is {expected}")));
    }
    if gradient.is_symbolic_zero() {
        Ok(None)
    } else {
        Node::new(gradient).sum_to(expected.shape).value().checked().map(Some)
    }
}
