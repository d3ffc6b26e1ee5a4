//! The primitive, and what its derivatives do where a body's are more than straight code.

use std::any::Any;
use std::sync::Arc;

use super::body::{code_of, outputs_of, positions, traced};
use super::{recursive, reverse, tangent};
use crate::engine::batch::deferred;
use crate::engine::eager::run_block;
use crate::engine::graph::k_transform;
use crate::ir::{Code, Kind};
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known};
use crate::operand::{Forward, dispatch, trace_call};
use crate::plan::{Control, Flow, Loop, Through, Trips};
use crate::primitive::{Binding, Extras, Mask, Op, OpRef, Signature, bound_primitive};
use crate::rule::expander::meaning::pushed_forward;
use crate::rule::expander::values;
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Builder, Node, Payload, Result, Tensor, bprop, ensure, error, primitive};

#[primitive(inputs(xs..), outputs(ys..), methods(), sparse_inputs, row_sparse_dout)]
struct ControlFlow {
    flow: Payload<Arc<Flow>>,
}

/// Adds a flow to the graph that is being traced, even if its inputs are constants.
pub(crate) fn call_flow(flow: Arc<Flow>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let op = OpRef { primitive: &ControlFlow { flow: Payload::new(flow) }, groups: &[inputs.len() as u32] };
    let call = if trace::is_active() { trace_call } else { dispatch };
    Ok(without_overrides(|| call(op, &inputs.iter().collect::<Vec<_>>(), None, None))?.into_vec())
}

pub(crate) fn flow_of(op: &Op) -> Option<Arc<Flow>> {
    (&*op.primitive as &dyn Any).downcast_ref::<ControlFlow>().map(|call| Arc::clone(&call.flow))
}

#[diagnostic::do_not_recommend]
impl Forward for ControlFlow {
    const EXTRAS: Extras = Extras {
        tangents: |this, inputs, tangents| {
            Some(flow_tangents(&bound_primitive::<Self>(this).flow, inputs.items, tangents.items))
        },
        ..Extras::NONE
    };

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (given, expected) = (signature.inputs.items, &self.flow.inputs[..]);
        ensure!(given == expected, Value, "a loop or branch that was traced for {expected:?} got {given:?}");
        Ok(self.flow.binding(OpRef { primitive: self, groups: signature.inputs.groups }.to_owned(), Scope::current()))
    }
}

fn flow_tangents(flow: &Arc<Flow>, inputs: &[Node], tangents: &[Node]) -> Result<Vec<Node>> {
    let (inputs, tangents) = (values(inputs), values(tangents));
    let results = match tangent::pushed_forward(flow, &inputs, &tangents)? {
        Some(results) => Ok(results),
        None if let Some(code) = as_recursion(flow)? => pushed_forward(&code, &inputs, &tangents, &flow.outputs),
        None => tangent::pushed_forward(&*with_eager_bodies(flow)?, &inputs, &tangents)?.ok_or_else(not_straight),
    };
    Ok(results?.into_iter().map(Node::new).collect_cold())
}

#[bprop("ControlFlow")]
fn control_flow(ib: &Builder, flow: Payload<Arc<Flow>>) -> Result<Grads> {
    let inputs = values(&ib.inputs);
    let douts = ib.douts.iter().map(|dout| dout.value().without_rows()).collect_cold::<Result<Vec<_>>>()?;
    let gradients = match reverse::pulled_back(&flow, &ib.needs, &inputs, &douts)? {
        Some(gradients) => gradients,
        None if let Some(code) = as_recursion(&flow)? => through_recursion(&code, &ib.needs, &inputs, &douts)?,
        None => {
            reverse::pulled_back(&*with_eager_bodies(&flow)?, &ib.needs, &inputs, &douts)?.ok_or_else(not_straight)?
        }
    };
    Ok(Grads { xs: gradients.into_iter().map(Node::new).collect_cold() })
}

/// Which outputs have a derivative by the inputs that `move`.
pub(super) fn active_outputs(flow: &Flow, moves: &[bool]) -> Mask {
    let is_active = |output: usize| {
        let only: Mask = (0..flow.outputs.len()).map(|at| at == output).collect_cold();
        flow.outputs[output].dtype.has_gradient()
            && positions(&flow.needed_for(&only, Through::Gradients)).iter().any(|&at| moves[at])
    };
    (0..flow.outputs.len()).map(is_active).collect_cold()
}

/// The flow as a recursion, which has every derivative that its bodies have. That cannot take or give a stack.
fn as_recursion(flow: &Flow) -> Result<Option<Code>> {
    let has_stacks = flow.inputs.iter().chain(&flow.outputs).any(|meta| meta.layout == Layout::Stack);
    if has_stacks || matches!(flow.control, Control::Loop(Loop { trips: Trips::Given, .. })) {
        return Ok(None);
    }
    code_of(&flow.inputs, &mut |inputs| recursive::of_flow(flow, inputs)).map(Some)
}

fn through_recursion(code: &Code, needs: &[bool], inputs: &[Tensor], douts: &[Tensor]) -> Result<Vec<Tensor>> {
    let k = trace::push(Kind::Closure(k_transform(code, needs.to_vec(), false)?), [], Known::Anything)?;
    let gradients = trace::call(&trace::item(&trace::call(&k, inputs)?, 1, Known::Anything)?, [&trace::tuple(douts)?])?;
    inputs
        .iter()
        .enumerate()
        .map(|(at, input)| trace::like_or_rows(&trace::part(&gradients, at + 1)?, input))
        .collect_cold()
}

/// The flow with each body as one call that the eager engine runs and differentiates.
fn with_eager_bodies(flow: &Arc<Flow>) -> Result<Arc<Flow>> {
    let eager = |index: usize| {
        let (body, results) = (&flow.bodies[index], outputs_of(&flow.bodies[index]));
        let mut call = |inputs: &[Tensor]| {
            let flow = flow.clone();
            let run = move |inputs: &[Tensor]| {
                let outputs = run_block(&flow.bodies[index], &inputs.iter().collect::<Vec<_>>(), false)?;
                Ok(outputs.into_iter().flatten().collect_cold())
            };
            deferred(Box::new(run), inputs, results.len(), Some(results.clone()))
        };
        traced(&body.inputs, &mut call)?.ok_or_else(not_straight)
    };
    Ok(Flow::new(flow.control, (0..flow.bodies.len()).map(eager).collect_cold::<Result<_>>()?, None))
}

fn not_straight() -> crate::Error {
    error!(
        General,
        "a higher derivative of a `while_loop` cannot be watched on its own; trace the loop in that mode too"
    )
}
