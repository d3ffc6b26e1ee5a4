//! From messages to a graph: resolves names, finds operators and inlines functions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bprop::{AttributeValue, Result, ensure, error};
use prost::Message;

use crate::fusion::fused;
use crate::graph::{Attribute, Attributes, Graph, Slot, Step, sorted};
use crate::registry::{self, Foreign, Operator};
use crate::wire::{DEEPEST, MOST_PARTS, malformed};
use crate::{proto, within};

/// The latest version of the default domain. A later one may give an operator another meaning.
const LATEST_OPSET: i64 = 29;

pub struct Linked {
    pub graph: Graph,
    /// The names of those of the file's tensors that are initialisers, of any graph.
    pub initializers: BTreeMap<Slot, String>,
    pub slots: usize,
}

/// `stored` is the number of the file's tensors.
pub fn link(model: &proto::Model, stored: usize, foreign: &HashMap<String, Foreign>) -> Result<Linked> {
    let main = model.graph.as_ref().ok_or_else(|| malformed("it has no graph"))?;
    ensure!(!model.opsets.is_empty(), Value, "{}", malformed("it imports no opset"));
    let functions = model.functions.iter().map(|one| ((full_name(&one.domain, &one.name), &*one.overload), one));
    let mut linker = Linker {
        functions: functions.collect(),
        foreign,
        calling: Vec::new(),
        unsupported: BTreeSet::new(),
        initializers: BTreeMap::new(),
        slots: stored,
        parts: 0,
    };
    let opsets = versions(&model.opsets, &HashMap::new())?;
    let graph = linker.graph(main, None, &Context { opsets: &opsets, arguments: &Attributes::new(), depth: 0 });
    let unsupported = Vec::from_iter(linker.unsupported).join(", ");
    ensure!(unsupported.is_empty(), Value, "these operators are not supported: {unsupported}");
    Ok(Linked { graph: graph?, initializers: linker.initializers, slots: linker.slots })
}

fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

fn full_name(of: &str, name: &str) -> String {
    if domain(of).is_empty() { name.into() } else { format!("{of}.{name}") }
}

fn versions<'a>(own: &'a [proto::Opset], outer: &HashMap<&'a str, i64>) -> Result<HashMap<&'a str, i64>> {
    let mut versions = outer.clone();
    versions.extend(own.iter().map(|opset| (domain(&opset.domain), opset.version)));
    let default = versions.get("").copied().unwrap_or(0);
    ensure!(default <= LATEST_OPSET, Value, "it needs opset {default}, and the latest known is {LATEST_OPSET}");
    Ok(versions)
}

/// The names of a graph or a function. An input of a function that is left out has no slot.
struct Scope<'a> {
    names: HashMap<&'a str, Option<Slot>>,
    outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Result<Option<Slot>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let found = scopes.find_map(|scope| scope.names.get(name).copied()).or(name.is_empty().then_some(None));
        found.ok_or_else(|| error!(Value, "nothing defines `{name}`"))
    }
}

/// What the nodes of the model or of one call of a function share.
#[derive(Clone, Copy)]
struct Context<'a> {
    opsets: &'a HashMap<&'a str, i64>,
    arguments: &'a Attributes,
    depth: usize,
}

struct Linker<'a> {
    functions: HashMap<(String, &'a str), &'a proto::Function>,
    foreign: &'a HashMap<String, Foreign>,
    calling: Vec<&'a proto::Function>,
    unsupported: BTreeSet<String>,
    initializers: BTreeMap<Slot, String>,
    slots: usize,
    parts: usize,
}

impl<'a> Linker<'a> {
    /// Counts what is made, since a few functions that call each other can stand for any number of nodes.
    fn spend(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        ensure!(self.parts <= MOST_PARTS, Value, "with its functions inlined, it has more than {MOST_PARTS} parts");
        Ok(())
    }

    fn define<'s>(&mut self, scope: &mut Scope<'s>, name: &'s str) -> Result<Slot> {
        ensure!(scope.names.insert(name, Some(self.slots)).is_none(), Value, "`{name}` is defined twice");
        self.slots += 1;
        Ok(self.slots - 1)
    }

    fn graph(&mut self, graph: &'a proto::Graph, outer: Option<&Scope<'_>>, context: &Context<'_>) -> Result<Graph> {
        ensure!(graph.sparse_initializers.is_empty(), Value, "sparse initialisers are not supported");
        self.spend(graph.initializers.len() + graph.inputs.len() + graph.outputs.len())?;
        let mut scope = Scope { names: HashMap::new(), outer };
        for proto::Stub { name, position } in &graph.initializers {
            ensure!(scope.names.insert(name, Some(*position as Slot)).is_none(), Value, "`{name}` is defined twice");
            self.initializers.entry(*position as Slot).or_insert_with(|| name.clone());
        }
        let inputs = true_inputs(graph).map(|input| self.define(&mut scope, &input.name)).collect::<Result<_>>()?;
        let mut steps = Vec::new();
        self.nodes(&graph.nodes, &mut scope, context, &mut steps)?;
        let output = |name: &String| scope.find(name)?.ok_or_else(|| error!(Value, "an output has no value"));
        let outputs: Vec<Slot> = graph.outputs.iter().map(|value| output(&value.name)).collect::<Result<_>>()?;
        let graph = Graph::new(inputs, fused(sorted(steps)?, &outputs), outputs);
        ensure!(graph.depth <= DEEPEST, Value, "its graphs nest more than {DEEPEST} deep");
        Ok(graph)
    }

    fn nodes<'s>(
        &mut self,
        nodes: &'a [proto::Node],
        scope: &mut Scope<'s>,
        context: &Context<'_>,
        steps: &mut Vec<Step>,
    ) -> Result<()>
    where
        'a: 's,
    {
        ensure!(context.depth <= DEEPEST, Value, "its graphs and functions nest more than {DEEPEST} deep");
        // Some tools write nodes out of order.
        for name in nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
            self.define(scope, name)?;
        }
        let context = Context { depth: context.depth + 1, ..*context };
        for node in nodes {
            let label = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
            let place = format!("{:.100} node `{:.200}`", node.op_type, label.map_or("", String::as_str));
            self.node(node, &place, scope, &context, steps).map_err(|error| within(&place, error))?;
        }
        Ok(())
    }

    fn node(
        &mut self,
        node: &'a proto::Node,
        place: &str,
        scope: &Scope<'_>,
        context: &Context<'_>,
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        self.spend(2 + node.inputs.len() + node.outputs.len())?;
        let slots = |names: &[String]| names.iter().map(|name| scope.find(name)).collect::<Result<Vec<_>>>();
        let (inputs, outputs) = (slots(&node.inputs)?, slots(&node.outputs)?);
        let attributes = self.attributes(&node.attributes, Some(scope), context)?;
        let name = full_name(&node.domain, &node.op_type);
        let opset = context.opsets.get(domain(&node.domain)).copied();
        let mut step = Step::identity(place.into(), inputs, outputs);
        (step.attributes, step.opset) = (attributes, opset.unwrap_or(1));
        let function = self.functions.get(&(name.clone(), &*node.overload)).copied();
        match (self.foreign.get(&name), registry::find(&name)?) {
            (Some(foreign), _) => {
                (step.built_in, step.operator) = (None, Operator::new(step.operator.run));
                step.foreign = Some(foreign.clone());
            }
            (_, Some(found)) if function.is_none() || !found.is_built_in() => {
                ensure!(opset.is_some(), Value, "the model imports no opset of its domain");
                let is_old = found.is_built_in() && step.attributes.contains_key("broadcast") && step.opset < 7;
                ensure!(!is_old, Value, "the broadcasting of opsets before 7 is not supported");
                (step.built_in, step.operator) = (found.is_built_in().then_some(found.name), found.operator);
            }
            _ if let Some(function) = function => return self.inline(function, step, context, steps),
            _ => _ = self.unsupported.insert(name),
        }
        steps.push(step);
        Ok(())
    }

    fn inline(
        &mut self,
        function: &'a proto::Function,
        call: Step,
        context: &Context<'_>,
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        let proto::Function { name, inputs, outputs, .. } = function;
        ensure!(!self.calling.iter().any(|other| std::ptr::eq(*other, function)), Value, "`{name}` calls itself");
        let fits = call.inputs.len() <= inputs.len() && call.outputs.len() <= outputs.len();
        ensure!(fits, Value, "the function `{name}` has {} inputs and {} outputs", inputs.len(), outputs.len());
        self.spend(inputs.len() + function.opsets.len() + context.opsets.len() + function.encoded_len() / 256)?;
        let mut arguments = self.attributes(&function.defaults, None, context)?;
        arguments.extend(call.attributes);
        let given = call.inputs.into_iter().chain(std::iter::repeat(None));
        let mut scope = Scope { names: inputs.iter().map(String::as_str).zip(given).collect(), outer: None };
        let opsets = versions(&function.opsets, context.opsets)?;
        self.calling.push(function);
        self.nodes(
            &function.nodes,
            &mut scope,
            &Context { opsets: &opsets, arguments: &arguments, ..*context },
            steps,
        )?;
        self.calling.pop();
        for (own, output) in outputs.iter().zip(call.outputs) {
            steps.push(Step::identity(call.place.clone(), vec![scope.find(own)?], vec![output]));
        }
        Ok(())
    }

    fn attributes(
        &mut self,
        all: &'a [proto::Attribute],
        scope: Option<&Scope<'_>>,
        context: &Context<'_>,
    ) -> Result<Attributes> {
        let mut linked = Attributes::new();
        for one in all {
            self.spend(1 + one.texts.len() + (one.ints.len() + one.floats.len()) / 8 + one.text.len() / 64)?;
            let value = match (&one.tensor, &one.graph) {
                _ if !one.refers_to.is_empty() => context.arguments.get(&one.refers_to).cloned(),
                (Some(stub), _) => Some(Attribute::Tensor(stub.position as Slot)),
                (_, Some(graph)) => Some(Attribute::Graph(Arc::new(self.graph(graph, scope, context)?))),
                _ => Some(Attribute::Plain(Arc::new(plain(one)?))),
            };
            if let (Some(Attribute::Graph(graph)), false) = (&value, one.refers_to.is_empty()) {
                self.spend(graph.size + graph.captures.len())?;
            }
            linked.extend(value.map(|value| (one.name.clone(), value)));
        }
        Ok(linked)
    }
}

impl Step {
    fn identity(place: Arc<str>, inputs: Vec<Option<Slot>>, outputs: Vec<Option<Slot>>) -> Self {
        let (operator, attributes) = (crate::operators::IDENTITY, Attributes::new());
        Self { place, built_in: Some("Identity"), operator, foreign: None, opset: 1, attributes, inputs, outputs }
    }
}

/// The inputs that are no initialisers. Older files list those too.
pub fn true_inputs(graph: &proto::Graph) -> impl Iterator<Item = &proto::ValueInfo> {
    let stored: BTreeSet<&str> = graph.initializers.iter().map(|stub| &*stub.name).collect();
    graph.inputs.iter().filter(move |input| !stored.contains(&*input.name))
}

fn plain(attribute: &proto::Attribute) -> Result<AttributeValue> {
    use AttributeValue::{Float, Int, List, Text};
    let text = |bytes: &[u8]| Text(String::from_utf8_lossy(bytes).into());
    Ok(match attribute.kind {
        1 => Float(attribute.float.into()),
        2 => Int(attribute.int),
        3 => text(&attribute.text),
        6 => List(attribute.floats.iter().map(|&float| Float(float.into())).collect()),
        7 => List(attribute.ints.iter().copied().map(Int).collect()),
        8 => List(attribute.texts.iter().map(|bytes| text(bytes)).collect()),
        // The type of an empty optional is not needed.
        13 => AttributeValue::Null,
        kind => {
            return Err(error!(Type, "`{}` is an attribute of kind {kind}, which is not supported", attribute.name));
        }
    })
}
