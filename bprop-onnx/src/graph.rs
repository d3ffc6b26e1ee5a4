//! A graph whose names are resolved, and the loop that runs it.
//!
//! It runs as any Rust code does. A shape is a tensor with data even while tracing, so arithmetic on shapes leaves
//! nothing in a compiled program.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use bprop::__bindings::at_place;
use bprop::{AttributeValue, Result, Tensor, ensure, error};

use crate::registry::{Foreign, Operator};
use crate::{Call, within};

/// The number of a value, which is unique in the model. The first ones are the tensors of the file.
pub type Slot = usize;

#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum Value {
    /// An input that is left out, or an empty optional.
    Absent,
    Tensor(Tensor),
    Sequence(Vec<Tensor>),
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl Value {
    pub(crate) fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Absent => &[],
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(tensors) => tensors,
        }
    }

    pub(crate) fn tensor(&self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::Absent => Err(error!(Type, "a tensor is missing")),
            Self::Sequence(_) => Err(error!(Type, "expected a tensor, found a sequence")),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Attribute {
    Plain(Arc<AttributeValue>),
    Tensor(Slot),
    Graph(Arc<Graph>),
}

pub type Attributes = BTreeMap<String, Attribute>;

/// A node.
#[derive(Debug)]
pub struct Step {
    /// What errors call it.
    pub place: Arc<str>,
    /// The name of its operator, if that is built in.
    pub built_in: Option<&'static str>,
    pub operator: Operator,
    pub foreign: Option<Foreign>,
    pub opset: i64,
    pub attributes: Attributes,
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
}

impl Step {
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .values()
            .filter_map(|value| if let Attribute::Graph(graph) = value { Some(&**graph) } else { None })
    }

    pub fn captures(&self) -> impl Iterator<Item = Slot> {
        self.graphs().flat_map(|graph| &graph.captures).copied()
    }

    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.inputs.iter().flatten().copied().chain(self.captures())
    }

    pub fn writes(&self) -> impl Iterator<Item = Slot> {
        self.outputs.iter().flatten().copied()
    }
}

#[derive(Debug)]
pub struct Graph {
    pub inputs: Vec<Slot>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Slot>,
    /// The values that it reads from the graphs around it, and from the file.
    pub captures: Vec<Slot>,
    /// For each step, the values that no later one needs.
    spent: Vec<Vec<Slot>>,
    /// How many graphs nest here.
    pub depth: usize,
    /// How many steps it has, with those of the graphs in it.
    pub size: usize,
}

pub type Values = HashMap<Slot, Value>;

impl Graph {
    /// `steps` are in order. Those that lead to no output are dropped.
    pub fn new(inputs: Vec<Slot>, mut steps: Vec<Step>, outputs: Vec<Slot>) -> Self {
        let (mut needed, mut spent) = (BTreeSet::from_iter(outputs.iter().copied()), Vec::new());
        steps.reverse();
        steps.retain_mut(|step| {
            step.outputs.iter_mut().for_each(|output| *output = output.filter(|slot| needed.remove(slot)));
            let is_needed = step.writes().next().is_some();
            spent.extend(is_needed.then(|| step.reads().filter(|&slot| needed.insert(slot)).collect()));
            is_needed
        });
        steps.reverse();
        spent.reverse();
        inputs.iter().for_each(|input| _ = needed.remove(input));
        let inner = || steps.iter().flat_map(Step::graphs);
        let depth = 1 + inner().map(|graph| graph.depth).max().unwrap_or(0);
        let size = steps.len() + inner().map(|graph| graph.size).sum::<usize>();
        Self { inputs, steps, outputs, captures: needed.into_iter().collect(), spent, depth, size }
    }

    /// `outer` holds the captures, but for those that are `stored`.
    pub fn run(&self, inputs: Vec<Value>, outer: &Values, stored: &[Tensor]) -> Result<Vec<Value>> {
        let (wanted, given) = (self.inputs.len(), inputs.len());
        ensure!(wanted == given, Value, "its graph takes {wanted} inputs, and gets {given}");
        let mut values: Values = self.inputs.iter().copied().zip(inputs).collect();
        values.extend(self.captures.iter().filter_map(|slot| Some((*slot, outer.get(slot)?.clone()))));
        for (step, spent) in self.steps.iter().zip(&self.spent) {
            let results = at_place(step.place.clone(), || Call::make(step, &values, stored));
            let results = results.map_err(|error| within(&step.place, error))?;
            spent.iter().for_each(|slot| drop(values.remove(slot)));
            values.extend(step.outputs.iter().zip(results).filter_map(|(slot, value)| Some(((*slot)?, value))));
        }
        Ok(self.outputs.iter().map(|&slot| value_of(slot, &values, stored)).collect())
    }
}

pub fn value_of(slot: Slot, values: &Values, stored: &[Tensor]) -> Value {
    let value = stored.get(slot).cloned().map(Value::Tensor).or_else(|| values.get(&slot).cloned());
    value.unwrap_or(Value::Absent)
}

/// Each step after those that it reads from, and otherwise in the order given.
pub fn sorted(steps: Vec<Step>) -> Result<Vec<Step>> {
    let written: HashSet<Slot> = steps.iter().flat_map(Step::writes).collect();
    let (mut readers, mut waits) = (HashMap::<Slot, Vec<usize>>::new(), vec![0usize; steps.len()]);
    for (position, step) in steps.iter().enumerate() {
        for slot in step.reads().filter(|slot| written.contains(slot)) {
            readers.entry(slot).or_default().push(position);
            waits[position] += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&position| waits[position] == 0).map(Reverse).collect();
    let (mut waiting, mut order) = (Vec::from_iter(steps.into_iter().map(Some)), Vec::new());
    while let Some(step) = ready.pop().and_then(|Reverse(position)| waiting[position].take()) {
        for reader in step.writes().flat_map(|slot| readers.remove(&slot).unwrap_or_default()) {
            waits[reader] -= 1;
            ready.extend((waits[reader] == 0).then_some(Reverse(reader)));
        }
        order.push(step);
    }
    match waiting.iter().flatten().next() {
        Some(step) => Err(error!(Value, "its graph has a cycle, on which {} depends", step.place)),
        None => Ok(order),
    }
}
