//! An eager function as one call in a graph. Its derivatives are the eager ones, which run it again.

use crate::engine::eager::{Recording, Sweep};

use crate::operand::{Forward, Link, Report, trace, trace_call};
use crate::primitive::{Binding, Erased, Extras, OpRef, Signature, bound_primitive};
use crate::rule::expander::values;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, Builder, Node, Operand, Payload, Result, Tensor, bprop, primitive};

type Function = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

struct Deferred {
    function: Function,
    outputs: usize,
    /// The abstracts of the results, unless they depend on data.
    metas: Option<Vec<Abstract>>,
}

pub(crate) fn deferred(
    function: Function,
    inputs: &[Tensor],
    outputs: usize,
    metas: Option<Vec<Abstract>>,
) -> Result<Vec<Tensor>> {
    let (is_known, work) = (metas.is_some(), Payload::new(Deferred { function, outputs, metas }));
    let primitive: Box<dyn Erased> = if is_known { Box::new(Vmap { work }) } else { Box::new(VmapOfAnyShape { work }) };
    let op = OpRef { primitive: &*primitive, groups: &[inputs.len() as u32] };
    Ok(trace_call(op, &inputs.iter().collect::<Vec<_>>(), Some(outputs), None)?.into_vec())
}

macro_rules! declare {
    ($name:ident $text:literal $rule:ident, $depends_on_data:literal) => {
        #[primitive(inputs(xs..), outputs(ys..), methods(), sparse_inputs)]
        struct $name {
            work: Payload<Deferred>,
        }

        #[diagnostic::do_not_recommend]
        impl Forward for $name {
            const SHAPE_DEPENDS_ON_DATA: bool = $depends_on_data;
            const EXTRAS: Extras = Extras {
                tangents: |this, inputs, tangents| {
                    Some(pushed_forward(&bound_primitive::<Self>(this).work, inputs.items, tangents.items))
                },
                ..Extras::NONE
            };

            fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
                bind(&self.work, &signature)
            }
        }

        #[bprop($text)]
        fn $rule(ib: &Builder, work: Payload<Deferred>) -> Result<Grads> {
            Ok(Grads { xs: pulled_back(&work, ib)? })
        }
    };
}
declare!(Vmap "Vmap" vmap, false);
declare!(VmapOfAnyShape "VmapOfAnyShape" vmap_of_any_shape, true);

impl Deferred {
    fn run(&self, inputs: &[&Array]) -> Result<Vec<Array>> {
        let inputs: Vec<Tensor> = inputs.iter().map(|&input| Tensor::from_concrete(input.clone())).collect_cold();
        // A kernel also runs while a graph is traced, to fold constants.
        let results = trace::untraced(|| (self.function)(&inputs));
        let data = |result: &Tensor| Ok(result.concrete()?.clone().into_ordinary());
        results.and_then(|results| results.iter().map(data).collect_cold()).map_err(crate::Error::settled)
    }
}

fn bind(work: &Payload<Deferred>, signature: &Signature<'_>) -> Result<Binding> {
    let work = work.clone();
    if let Some(metas) = work.metas.clone() {
        return Ok(Binding::arrays(signature, metas, false, Box::new(move |inputs| work.run(inputs.items))));
    }
    // A call with a payload is never cached, so this one sees no other data.
    let results = work.run(signature.data)?;
    let metas = results.iter().map(|result| result.meta().clone()).collect_cold();
    Ok(Binding::arrays(signature, metas, false, Box::new(move |_| Ok(results.clone()))))
}

fn nonzero(nodes: &[Node]) -> Vec<usize> {
    (0..nodes.len()).filter(|&at| !nodes[at].is_zero()).collect_cold()
}

/// All of `inputs`, and then some of `others`.
fn followed_by(inputs: &[Node], others: &[Node], positions: &[usize]) -> Vec<Tensor> {
    values(inputs).into_iter().chain(positions.iter().map(|&at| others[at].value())).collect_cold()
}

fn pulled_back(work: &Payload<Deferred>, ib: &Builder) -> Result<Vec<Node>> {
    let (count, present) = (ib.inputs.len(), nonzero(&ib.douts));
    let wanted: Vec<usize> = (0..count).filter(|&at| ib.needs[at]).collect_cold();
    let metas = wanted.iter().map(|&at| Ok(ib.inputs[at].meta()?.gradient())).collect_cold::<Result<_>>()?;
    let (arguments, work, targets) = (followed_by(&ib.inputs, &ib.douts, &present), work.clone(), wanted.clone());
    let function = move |all: &[Tensor]| {
        let (recording, mut inputs) = (Recording::start(), all[..count].to_vec());
        targets.iter().for_each(|&at| inputs[at] = recording.leaf(&inputs[at]));
        let (outputs, level) = ((work.function)(&inputs)?, recording.clone());
        drop(recording);
        let seeds: Vec<_> = present.iter().map(|&at| &outputs[at]).zip(all[count..].iter().cloned()).collect_cold();
        let leaves: Vec<&Tensor> = targets.iter().map(|&at| &inputs[at]).collect_cold();
        let gradients =
            Sweep { level: &level, retain: false, prune: false, report: Report::Dense }.gradients(&seeds, &leaves)?;
        gradients.iter().zip(leaves).map(|(gradient, leaf)| gradient.entering(leaf)).collect_cold()
    };
    let mut gradients: Vec<Node> = ib.inputs.iter().map(|input| input.out_zeros()).collect_cold();
    let found = deferred(Box::new(function), &arguments, wanted.len(), Some(metas))?;
    wanted.into_iter().zip(found).for_each(|(at, gradient)| gradients[at] = Node::new(gradient));
    Ok(gradients)
}

fn pushed_forward(work: &Payload<Deferred>, inputs: &[Node], tangents: &[Node]) -> Result<Vec<Node>> {
    let (count, moving, primal) = (inputs.len(), nonzero(tangents), work.clone());
    let arguments = followed_by(inputs, tangents, &moving);
    let function = move |all: &[Tensor]| {
        let (recording, mut inputs) = (Recording::start(), all[..count].to_vec());
        for (&at, tangent) in moving.iter().zip(&all[count..]) {
            inputs[at] = inputs[at].live().clone().layered(&recording, Link::Tangent(tangent.live().clone()));
        }
        let tangent = |output: &Tensor| match output.link_at(&recording) {
            Some(Link::Tangent(tangent)) => tangent.clone(),
            _ => output.zero_derivative(),
        };
        Ok((primal.function)(&inputs)?.iter().map(tangent).collect_cold())
    };
    Ok(deferred(Box::new(function), &arguments, work.outputs, work.metas.clone())?
        .into_iter()
        .map(Node::new)
        .collect_cold())
}
