//! A call for each example as one primitive, whose derivatives are those of that call, batched.

use std::any::Any;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::call::{Rules, larger_call};
use super::looped::{self, of_batch};
use super::{Batched, Mapping};
use crate::ir::Kind;
use crate::operand::Forward;
use crate::operand::trace::{self, Known};
use crate::ops::ReduceSumExt;
use crate::plan::Call;
use crate::primitive::{Binding, Bound, Extras, Grouped, Mask, Signature, bound_primitive};
use crate::rule::expander::meaning::is_residual;
use crate::rule::expander::{apply_rule, expand, expand_tangent, trace_function, values};
use crate::rule::registry::{has_own_rule, resolve_declared};
use crate::util::CollectCold;
use crate::{
    Abstract, Attribute, AttributeValue, Builder, Node, Payload, Primitive, Result, Tensor, bprop, error, primitive,
};

/// A call, and the batch that it is made for.
#[derive(Clone)]
pub(crate) struct Calls {
    call: Arc<Call>,
    batched: Mask,
    count: usize,
    /// Whether other primitives compute it, and this one only stands for the rule.
    is_composed: bool,
}

/// Makes a call for each example. All its outputs are batched.
#[primitive(inputs(xs..), outputs(ys..), methods(), sparse_inputs)]
pub(crate) struct ForEach {
    calls: Calls,
}

pub(super) fn for_each(call: &Arc<Call>, inputs: &[Batched], is_composed: bool) -> Result<Vec<Batched>> {
    let (batched, count) = (inputs.iter().map(|input| !input.is_shared).collect_cold(), inputs[0].count);
    let each = ForEach { calls: Calls { call: call.clone(), batched, count, is_composed } };
    let outputs = each.call::<Tensor>(inputs.iter().map(|input| &input.tensor).collect_cold::<Vec<_>>());
    outputs.into_iter().map(|output| Ok(Batched::each(output.checked()?, count))).collect_cold()
}

#[diagnostic::do_not_recommend]
impl Forward for ForEach {
    const EXTRAS: Extras = Extras {
        composition: |this, inputs| Some(bound_primitive::<Self>(this).calls.larger(inputs.items)),
        tangents: |this, inputs, tangents| {
            let this = bound_primitive::<Self>(this);
            Some(this.calls.tangents(inputs.items, &this.call(inputs.items), tangents.items))
        },
        ..Extras::NONE
    };

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let Calls { call, batched, count, is_composed } = self.calls.clone();
        let (name, outputs) =
            (call.label, call.outputs.iter().map(|meta| of_batch(meta, count)).collect_cold::<Vec<_>>());
        Ok(match &call.bound {
            _ if is_composed => Binding::composition(),
            Bound::View(_, views) if !views.is_empty() => {
                let stacked =
                    views.iter().map(|view| view.repeated(count, call.inputs[0].size())).collect_cold::<Vec<_>>();
                Binding::view(&signature, &|_| Ok(stacked.clone()))?.labelled(name)
            }
            Bound::Rows(tiles, rows) => {
                Binding::new(outputs[0].clone(), Bound::Rows(tiles.clone(), rows.inserting(0, count))).labelled(name)
            }
            _ => {
                let run = move |inputs: Grouped<'_, &_>| {
                    looped::run(&call, &batched, count, inputs.items).map_err(crate::Error::settled)
                };
                Binding::arrays(&signature, outputs, false, Box::new(run)).labelled(looped::label(name))
            }
        })
    }
}

#[bprop("ForEach")]
fn rule_for_each(ib: &Builder, calls: Calls) -> Result<Grads> {
    Ok(Grads { xs: calls.gradients(ib)? })
}

impl Calls {
    fn larger(&self, inputs: &[Node]) -> Result<Vec<Node>> {
        let outputs = larger_call(&self.call, &self.inputs(inputs), Rules::Dropped)?;
        Ok(outputs.iter().map(|output| Node::new(output.stacked())).collect_cold())
    }

    fn inputs(&self, nodes: &[Node]) -> Vec<Batched> {
        let input = |(node, &is_batched): (&Node, &bool)| Batched {
            tensor: node.value(),
            count: self.count,
            is_shared: !is_batched,
        };
        nodes.iter().zip(&self.batched).map(input).collect_cold()
    }

    /// Whether the higher derivatives are those of a composition, which owe nothing to the kernel's residuals.
    fn is_meant(&self) -> bool {
        let Call { op, declaration, scope, .. } = &*self.call;
        match (&*op.primitive as &dyn Any).downcast_ref::<ForEach>() {
            Some(inner) => inner.calls.is_meant(),
            None => declaration.has_meaning && scope.resume(|| has_own_rule(declaration)),
        }
    }

    fn outputs(&self, nodes: &[Node]) -> Vec<Batched> {
        let output = |(tensor, meta): (Tensor, &Abstract)| {
            let output = Batched::each(tensor, self.count);
            if is_residual(meta) && self.is_meant() { output.settled() } else { output }
        };
        values(nodes).into_iter().zip(&self.call.outputs).map(output).collect_cold()
    }

    /// Maps a function of one example, whose results are like `results`.
    fn map(
        &self,
        arguments: &[Batched],
        results: Vec<Abstract>,
        function: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let metas = arguments.iter().map(Batched::example).collect_cold::<Result<Vec<_>>>()?;
        let code = trace_function(self.call.declaration.name, &metas, function)?.code;
        Mapping::of_rule(code, arguments, results)
    }

    fn gradients(&self, ib: &Builder) -> Result<Vec<Node>> {
        let call = &self.call;
        let needs: Mask =
            ib.needs.iter().zip(&call.carries).map(|(&needed, &carries)| needed && carries).collect_cold();
        let is_present = |(dout, meta): (&Node, &Abstract)| !dout.is_zero() && meta.dtype.has_gradient();
        let present: Mask = ib.douts.iter().zip(&call.outputs).map(is_present).collect_cold();
        let mut gradients: Vec<Node> = ib.inputs.iter().map(|input| input.out_zeros()).collect_cold();
        let wanted: Vec<usize> = (0..needs.len()).filter(|&position| needs[position]).collect_cold();
        if wanted.is_empty() {
            return Ok(gradients);
        }
        let rule = call.scope.resume(|| {
            expand(call, &resolve_declared(call.declaration)?.into_handle()?, &needs, &present).map_err(|e| e.settled())
        })?;
        let arguments = [self.inputs(&ib.inputs), self.outputs(&ib.outs), self.outputs(&ib.douts)].concat();
        let results = wanted.iter().map(|&position| call.inputs[position].gradient()).collect_cold();
        let stacks = self.map(&arguments, results, &mut |all| {
            let (inputs, rest) = all.split_at(needs.len());
            let (outs, douts) = rest.split_at(present.len());
            apply_rule(call, &rule, &needs, [inputs, outs, douts])
        })?;
        for (position, stack) in wanted.into_iter().zip(stacks) {
            gradients[position] = Node::new(if self.batched[position] { stack } else { stack.sum_over(0) });
        }
        Ok(gradients)
    }

    /// The tangent of an output that is not a float is never read.
    fn tangents(&self, inputs: &[Node], outs: &[Node], tangents: &[Node]) -> Result<Vec<Node>> {
        let call = &self.call;
        let moving: Mask =
            tangents.iter().zip(&call.carries).map(|(tangent, &carries)| carries && !tangent.is_zero()).collect_cold();
        if !moving.contains(&true) {
            return Ok(outs.iter().map(|out| out.out_zeros()).collect_cold());
        }
        let rule = call.scope.resume(|| expand_tangent(call, &moving).map_err(|error| error.settled()))?;
        let floats: Vec<usize> = (0..outs.len()).filter(|&at| call.outputs[at].dtype.has_gradient()).collect_cold();
        let arguments = [self.inputs(inputs), self.outputs(outs), self.inputs(tangents)].concat();
        let stacks =
            self.map(&arguments, floats.iter().map(|&at| call.outputs[at].gradient()).collect_cold(), &mut |all| {
                let results = trace::call(&trace::push(Kind::Closure(rule.code.clone()), [], Known::Anything)?, all)?;
                floats
                    .iter()
                    .map(|&at| trace::like(&trace::part(&results, at)?, &all[inputs.len() + at]))
                    .collect_cold()
            })?;
        let mut results = outs.to_vec();
        floats.into_iter().zip(stacks).for_each(|(at, stack)| results[at] = Node::new(stack));
        Ok(results)
    }

    fn identity(&self) -> (u64, &Mask, usize, bool) {
        (self.call.id, &self.batched, self.count, self.is_composed)
    }
}

impl Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.call.op.as_ref())
    }
}

#[diagnostic::do_not_recommend]
impl Attribute for Calls {
    fn to_value(&self) -> AttributeValue {
        match self.call.holds_payload() {
            true => Payload::new(self.clone()).to_value(),
            false => AttributeValue::Text(format!("{self:?}")),
        }
    }

    fn from_value(value: &AttributeValue) -> Result<Self> {
        Err(error!(Type, "{value} is not a call"))
    }

    fn hash_bits(&self, state: &mut impl Hasher) {
        self.identity().hash(state);
    }

    fn same_bits(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}
