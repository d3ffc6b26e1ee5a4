//! A rule as a list of calls, for whoever lowers it to something else.

use std::fmt::{self, Debug};
use std::sync::Arc;

use super::listing::{self, Content, Id, Section, Verb};
use super::{input_names, output_name};
use crate::engine::graph::Routine;
use crate::plan::Call;
use crate::primitive::Mask;
use crate::primitive::Op;
use crate::rule::expander;
use crate::util::CollectCold;
use crate::{Abstract, Argument, Arity, AttributeValue, Declaration, Result, Tensor, error};

/// The rule of one call, compiled as the tape compiles it.
pub(super) struct Expanded {
    pub(super) call: Arc<Call>,
    pub(super) needs: Mask,
    rule: Arc<expander::RuleGraph>,
}

impl Expanded {
    pub(super) fn new(call: Arc<Call>, needs: Mask) -> Result<Self> {
        let present: Mask = call.outputs.iter().map(|meta| meta.dtype.has_gradient()).collect_cold();
        let rule = expander::expand(&call, &call.declaration.resolve()?.into_handle()?, &needs, &present)?;
        rule.routine()?;
        Ok(Self { call, needs, rule })
    }

    pub(super) fn routine(&self) -> Result<&Routine> {
        self.rule.routine()
    }

    /// The names and abstracts of the inputs, the outputs, and the gradients of the float outputs.
    pub(super) fn parameters(&self) -> Vec<(String, Abstract)> {
        let Call { op, declaration, outputs, .. } = &*self.call;
        let outs = || outputs.iter().enumerate().map(|(index, meta)| (output_name(declaration, index), meta.clone()));
        let douts = outs()
            .filter(|(_, meta)| meta.dtype.has_gradient())
            .map(|(name, meta)| (format!("d{name}"), meta.gradient()));
        input_names(op.as_ref())
            .into_iter()
            .zip(self.call.tensors().iter().cloned())
            .chain(outs())
            .chain(douts)
            .collect_cold()
    }

    /// Its functions. The first takes the parameters, and returns a gradient for each input.
    pub(super) fn listing(&self, fused: bool) -> Result<Vec<Section>> {
        let mut functions = listing::of_program(self.routine()?.program(), fused);
        let Section { values, parameters, results, .. } = &mut functions[0];
        for (&id, (name, meta)) in parameters.iter().zip(self.parameters()) {
            (values[id].name, values[id].meta) = (Some(name), Some(meta));
        }
        match results
            .iter()
            .find_map(|&id| if let Content::Failed(error) = &values[id].content { Some(error) } else { None })
        {
            Some(error) => Err(error.clone()),
            None => Ok(functions),
        }
    }
}

/// What a rule comes to for one call: a list of calls of primitives, in an order in which they can run.
///
/// [`RuleQuery::expand`](super::RuleQuery::expand) makes it, and `examples/lower_rules.rs` interprets it.
#[derive(Clone, Debug)]
pub struct Expansion {
    inputs: Vec<Variable>,
    outs: Vec<Variable>,
    douts: Vec<Option<Variable>>,
    saved: Vec<Variable>,
    operations: Vec<Operation>,
    gradients: Vec<Option<Variable>>,
}

/// A tensor in an [`Expansion`]: one that it is given, a constant, or an output of an operation.
#[derive(Clone, Debug)]
pub struct Variable {
    id: usize,
    meta: Option<Abstract>,
    constant: Option<Tensor>,
}

/// One call of a primitive in an [`Expansion`].
#[derive(Clone)]
pub struct Operation {
    op: Op,
    inputs: Vec<Variable>,
    outputs: Vec<Variable>,
}

impl Expansion {
    pub(super) fn of(expanded: &Expanded) -> Result<Self> {
        let (call, function) = (&expanded.call, expanded.listing(false)?.swap_remove(0));
        let variable = |&id: &Id| {
            let listing::Item { meta, content, .. } = function.values[id].clone();
            let constant = if let Content::Constant(array) = content { Some(array.into_ordinary()) } else { None };
            Variable { id, meta, constant: constant.map(Tensor::from_concrete) }
        };
        let variables = |ids: &[Id]| ids.iter().map(variable).collect_cold::<Vec<_>>();
        let operation = |node: &listing::Line| match &node.work {
            Verb::Primitive(op) => {
                Ok(Operation { op: op.clone(), inputs: variables(&node.inputs), outputs: variables(&node.outputs) })
            }
            _ => Err(error!(General, "the rule branches or loops on data, so it is no list of calls")
                .within(call.declaration.name, None)),
        };
        let (given, douts) = function.parameters.split_at(call.tensors().len() + call.outputs.len());
        let (mut douts, reads) = (douts.iter().map(variable), expanded.routine()?.reads());
        let gradient = |id: &Id| (!matches!(function.values[*id].content, Content::Zero)).then(|| variable(id));
        Ok(Self {
            inputs: variables(&given[..call.tensors().len()]),
            outs: variables(&given[call.tensors().len()..]),
            douts: call
                .outputs
                .iter()
                .map(|meta| meta.dtype.has_gradient().then(|| douts.next()).flatten())
                .collect_cold(),
            saved: (0..given.len())
                .filter(|leaf| reads.contains(leaf))
                .map(|leaf| variable(&given[leaf]))
                .collect_cold(),
            operations: function.nodes().map(operation).collect_cold::<Result<_>>()?,
            gradients: function.results.iter().map(gradient).collect_cold(),
        })
    }

    /// The inputs of the differentiated call, with those of a tuple one by one.
    pub fn inputs(&self) -> &[Variable] {
        &self.inputs
    }

    /// The outputs of that call.
    pub fn outs(&self) -> &[Variable] {
        &self.outs
    }

    /// The gradient of each output that is a float.
    pub fn douts(&self) -> &[Option<Variable>] {
        &self.douts
    }

    /// The inputs and outputs whose data is read, which a tape must keep.
    pub fn saved(&self) -> &[Variable] {
        &self.saved
    }

    /// The calls. Each reads only what is given, constants, and the outputs of earlier ones.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// The gradient of each of [`inputs`](Self::inputs), or `None` if it is zero or was not asked for.
    pub fn gradients(&self) -> &[Option<Variable>] {
        &self.gradients
    }
}

impl Variable {
    /// A small number that no other variable of the expansion has.
    pub fn id(&self) -> usize {
        self.id
    }

    /// The dtype and shape, unless they depend on data.
    pub fn meta(&self) -> Option<&Abstract> {
        self.meta.as_ref()
    }

    /// The value, if it is a constant.
    pub fn constant(&self) -> Option<&Tensor> {
        self.constant.as_ref()
    }
}

impl Operation {
    /// The primitive's name, documentation, inputs and attributes.
    pub fn declaration(&self) -> &'static Declaration {
        self.op.as_ref().declaration()
    }

    /// The value of an attribute, if the primitive has one of that name.
    pub fn attribute(&self, name: &str) -> Option<AttributeValue> {
        let mut all = self.declaration().attributes.iter().zip(self.op.primitive.values());
        all.find(|(attribute, _)| attribute.name == name).map(|(_, value)| value)
    }

    /// One argument for each declared input.
    pub fn arguments(&self) -> Vec<Argument<Variable>> {
        let argument = |(input, at): (&crate::InputDeclaration, std::ops::Range<usize>)| match input.arity {
            Arity::Tuple => Argument::Tuple(self.inputs[at].to_vec()),
            _ => self.inputs[at].first().cloned().into(),
        };
        self.op.as_ref().inputs().map(argument).collect_cold()
    }

    /// What it defines.
    pub fn outputs(&self) -> &[Variable] {
        &self.outputs
    }
}

impl Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|all| super::joined(all.iter().map(Variable::id)));
        write!(f, "{outputs} = {}({inputs})", self.op.as_ref())
    }
}
