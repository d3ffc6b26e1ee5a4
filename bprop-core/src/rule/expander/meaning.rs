//! The derivatives that a primitive takes from the composition beside its kernel.
//!
//! Its rule gives the values of its gradients. Those pass through a [`ComposedPullback`], which costs nothing to run
//! and is differentiated as the pullback of the composition. So no derivative ever reaches a backward kernel.

use super::composition::{trace_composition, trace_function};
use super::values;
use crate::engine::graph::{k_transform, tangent_transform};
use crate::ir::{Code, Kind};
use crate::kernel::arrays::Handover;
use crate::operand::trace::{self, Known};
use crate::plan::Call;
use crate::primitive::{Mask, Op, Shared};
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{
    Abstract, Builder, Declaration, Node, Operand, Payload, Primitive, Result, Tensor, bprop, ensure, forward,
    primitive,
};

pub(crate) fn is_residual(meta: &Abstract) -> bool {
    meta.layout == Layout::Residual
}

/// The composition of one call.
pub(super) struct Meaning {
    op: Op,
    inputs: Vec<Abstract>,
    /// Without the residuals.
    outputs: Vec<Abstract>,
    /// The inputs whose gradients are taken.
    needs: Mask,
}

impl Meaning {
    pub(super) fn of(call: &Call, needs: Mask) -> Self {
        let outputs = call.outputs.iter().filter(|meta| !is_residual(meta)).cloned().collect_cold();
        Self { op: call.op.clone(), inputs: call.tensors().to_vec(), outputs, needs }
    }

    fn composition(&self) -> Result<Code> {
        let (graph, found) = trace_composition(self.op.as_ref(), &self.inputs)?;
        require_outputs(&found, &self.outputs).map(|()| graph.code)
    }

    /// The tangent of each output that is not a residual.
    pub(super) fn tangents(&self, inputs: &[Tensor], tangents: &[Tensor]) -> Result<Vec<Tensor>> {
        pushed_forward(&self.composition()?, inputs, tangents, &self.outputs)
    }

    /// A graph from the inputs and the douts to the gradients.
    fn pullback(&self) -> Result<Code> {
        let arguments: Vec<Abstract> =
            self.inputs.iter().cloned().chain(self.outputs.iter().map(Abstract::gradient)).collect_cold();
        let graph = trace_function(self.op.as_ref().declaration().name, &arguments, &mut |arguments| {
            let (inputs, douts) = arguments.split_at(self.inputs.len());
            let gradients = pulled_back(&self.composition()?, &self.needs, inputs, douts)?;
            Ok(gradients.into_iter().zip(&self.needs).filter(|(_, needed)| **needed).map(|one| one.0).collect_cold())
        });
        Ok(graph?.code)
    }
}

/// A composition gives every output of its kernel but the residuals.
pub(crate) fn require_outputs(composed: &[Abstract], outputs: &[Abstract]) -> Result<()> {
    let expected: Vec<&Abstract> = outputs.iter().filter(|meta| !is_residual(meta)).collect_cold();
    ensure!(
        composed.iter().eq(expected.iter().copied()),
        Value,
        "`compose` gives {composed:?}, but the outputs that are not residuals are {expected:?}"
    );
    Ok(())
}

/// The `gradients` that a rule gave for a call, each marked as a result of the composition's pullback.
pub(super) fn mark_gradients(
    call: &Call,
    inputs: &[Node],
    douts: &[Node],
    gradients: &mut [Option<Tensor>],
) -> Result<()> {
    let meaning = Meaning::of(call, gradients.iter().map(Option::is_some).collect_cold());
    if !meaning.needs.contains(&true) {
        return Ok(());
    }
    let without_residual = |(input, meta): (&Node, &Abstract)| match is_residual(meta) {
        true => Tensor::symbolic_zeros(meta.clone()),
        false => input.value(),
    };
    let inputs: Vec<Tensor> = inputs.iter().zip(call.tensors()).map(without_residual).collect_cold();
    let douts = douts.iter().zip(&call.outputs).filter(|(_, meta)| !is_residual(meta));
    let douts = douts.map(|(dout, _)| dout.value().without_rows()).collect_cold::<Result<Vec<_>>>()?;
    let given: Vec<Tensor> = gradients.iter().flatten().map(|gradient| Settled.call(gradient)).collect_cold();
    let mark =
        ComposedPullback { meaning: Shared { value: Payload::new(meaning), holds_payload: call.holds_payload() } };
    let marked = mark.call::<Tensor>((&given, &inputs, &douts));
    gradients
        .iter_mut()
        .flatten()
        .enumerate()
        .try_for_each(|(at, gradient)| marked[at].clone().checked().map(|marked| *gradient = marked))
}

/// `x` as a constant, so that no tape holds what led to it.
#[primitive(inputs(x), no_grad(x), linear(x), methods(), sparse_inputs)]
pub(crate) struct Settled;

#[forward]
impl Settled {
    fn handover(_x: &Abstract) -> Handover {
        Handover::Input
    }
}

/// Whether a call only hands on its first inputs, and says how to differentiate them.
pub(crate) fn is_pullback_mark(declaration: &Declaration) -> bool {
    declaration.is::<Settled>() || declaration.is::<ComposedPullback>()
}

/// The `gradients`, which are differentiated as the composition's pullback at `inputs` and `douts`.
#[primitive(inputs(gradients.., inputs.., douts..), outputs(same..), no_grad(gradients), linear(gradients, douts), methods(), sparse_inputs)]
struct ComposedPullback {
    meaning: Shared<Meaning>,
}

#[forward]
impl ComposedPullback {
    fn compose(gradients: Vec<Node>, _inputs: &[Node], _douts: &[Node]) -> Vec<Node> {
        gradients
    }

    fn tangent(
        &self,
        gradients: &[Node],
        inputs: &[Node],
        douts: &[Node],
        _dgradients: &[Node],
        dinputs: &[Node],
        ddouts: &[Node],
    ) -> Result<Vec<Node>> {
        let [arguments, tangents] = [[inputs, douts], [dinputs, ddouts]].map(|both| values(&both.concat()));
        let metas = gradients.iter().map(Node::meta).collect_cold::<Result<Vec<_>>>()?;
        let tangents = pushed_forward(&self.meaning.value.pullback()?, &arguments, &tangents, &metas)?;
        Ok(tangents.into_iter().map(Node::new).collect_cold())
    }
}

#[bprop("ComposedPullback")]
fn composed_pullback(ib: &Builder, primitive: ComposedPullback, inputs: Vec<Node>, douts: Vec<Node>) -> Result<Grads> {
    let arguments = [&inputs[..], &douts].concat();
    let needs: Mask = arguments.iter().map(|&argument| ib.needs_grad(argument)).collect_cold();
    let gradients =
        pulled_back(&primitive.meaning.value.pullback()?, &needs, &values(&arguments), &values(ib.douts()))?;
    let mut gradients: Vec<Node> = gradients.into_iter().map(Node::new).collect_cold();
    Ok(Grads { douts: gradients.split_off(inputs.len()), inputs: gradients })
}

/// The gradient of each argument of a graph that returns a tuple.
fn pulled_back(code: &Code, needs: &[bool], arguments: &[Tensor], douts: &[Tensor]) -> Result<Vec<Tensor>> {
    let k = trace::push(Kind::Closure(k_transform(code, needs.to_vec(), false)?), [], Known::Anything)?;
    let tape = trace::item(&trace::call(&k, arguments)?, 1, Known::Anything)?;
    let gradients = trace::call(&tape, [&trace::tuple(douts)?])?;
    arguments
        .iter()
        .enumerate()
        .map(|(at, argument)| trace::like(&trace::part(&gradients, at + 1)?, argument))
        .collect_cold()
}

/// The tangent of each result of a graph that returns a tuple.
pub(crate) fn pushed_forward(
    code: &Code,
    arguments: &[Tensor],
    tangents: &[Tensor],
    results: &[Abstract],
) -> Result<Vec<Tensor>> {
    with_tangents(code, arguments, tangents, results).map(|[_, tangents]| tangents)
}

/// Those results, and their tangents.
pub(crate) fn with_tangents(
    code: &Code,
    arguments: &[Tensor],
    tangents: &[Tensor],
    results: &[Abstract],
) -> Result<[Vec<Tensor>; 2]> {
    let forward = trace::push(Kind::Closure(tangent_transform(code)?), [], Known::Anything)?;
    let pair = trace::call(&forward, arguments.iter().chain(tangents))?;
    let models: Vec<Tensor> = results.iter().cloned().map(Tensor::symbolic_zeros).collect_cold();
    let all = trace::item(&pair, 1, Known::Anything)?;
    let tangents = models.iter().enumerate().map(|(at, model)| trace::like(&trace::part(&all, at)?, model));
    Ok([trace::items(&trace::item(&pair, 0, Known::Anything)?, &models)?, tangents.collect_cold::<Result<_>>()?])
}
