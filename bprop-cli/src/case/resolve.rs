//! Turns the names of a case into slots.

use std::collections::{HashMap, HashSet};

use bprop::{Argument, Result, ensure, error};

use super::kind::{Kind, Signature};
use super::operation::{is_function, operation};
use super::program::{Body, Capture, ITSELF, Instruction, Operation, Site, Slot};
use super::syntax::{self, Node};
use super::{did_you_mean, within};

pub fn resolve(inputs: &[&str], nodes: &[Node], outputs: &[String]) -> Result<Body> {
    let mut resolver = Resolver::default();
    resolver.scopes.push(Scope::new(None));
    inputs.iter().try_for_each(|input| resolver.define(input, Kind::Tensor).map(drop))?;
    let instructions = resolver.instructions(nodes)?;
    let output =
        |name| resolver.find(name).and_then(|slot| resolver.scope().kinds[slot].require_tensor().map(|()| slot));
    let outputs = outputs.iter().map(String::as_str).map(output).collect::<Result<_>>();
    Ok(resolver.finish(inputs.len(), instructions, outputs.map_err(|error| within("`outputs`", error))?))
}

#[derive(Default)]
struct Resolver<'a> {
    /// The bodies around the present node, outermost first.
    scopes: Vec<Scope<'a>>,
    /// Every name so far, in or out of scope.
    defined: HashSet<&'a str>,
}

struct Scope<'a> {
    function: Option<&'a str>,
    slots: HashMap<&'a str, Slot>,
    /// What is known of each slot.
    kinds: Vec<Kind<'a>>,
    captures: Vec<Capture>,
}

impl<'a> Scope<'a> {
    fn new(itself: Option<Signature<'a>>) -> Self {
        let function = itself.map(|signature| signature.name);
        let slots = function.map(|name| (name, ITSELF)).into_iter().collect();
        Self { function, slots, kinds: vec![itself.map_or(Kind::Unknown, Kind::Function)], captures: Vec::new() }
    }

    fn add(&mut self, name: &'a str, kind: Kind<'a>) -> Slot {
        let slot = self.kinds.len();
        self.slots.insert(name, slot);
        self.kinds.push(kind);
        slot
    }
}

impl<'a> Resolver<'a> {
    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("inside a body")
    }

    fn finish(&mut self, parameters: usize, mut instructions: Vec<Instruction>, outputs: Vec<Slot>) -> Body {
        let Scope { function, kinds, captures, slots } = self.scopes.pop().expect("inside a body");
        mark_lifetimes(&mut instructions, &outputs, kinds.len());
        let name = function.unwrap_or_default().into();
        let mut names = vec![String::new(); kinds.len()];
        slots.into_iter().for_each(|(name, slot)| names[slot] = name.into());
        Body { name, parameters, slots: kinds.len(), names, captures, instructions, outputs }
    }

    fn define(&mut self, name: &'a str, kind: Kind<'a>) -> Result<Slot> {
        ensure!(self.defined.insert(name), Value, "`{name}` is defined twice");
        Ok(self.scope().add(name, kind))
    }

    /// The slot of a name in the present body. Each function between that and its definition captures it.
    fn find(&mut self, name: &'a str) -> Result<Slot> {
        let Some(level) = self.scopes.iter().rposition(|scope| scope.slots.contains_key(name)) else {
            ensure!(!self.defined.contains(name), Value, "`{name}` is not defined here, only inside a function");
            let visible = self.scopes.iter().flat_map(|scope| scope.slots.keys().copied());
            return Err(error!(Value, "`{name}` is not defined{}", did_you_mean(name, visible)));
        };
        let slot = self.scopes[level].slots[name];
        let kind = self.scopes[level].kinds[slot];
        Ok(self.scopes[level + 1..].iter_mut().fold(slot, |outer, scope| {
            let inner = scope.add(name, kind);
            scope.captures.push(Capture { outer, inner });
            inner
        }))
    }

    fn find_all(&mut self, names: &'a [String]) -> Result<Vec<Slot>> {
        names.iter().map(|name| self.find(name)).collect()
    }

    fn instructions(&mut self, nodes: &'a [Node]) -> Result<Vec<Instruction>> {
        nodes.iter().map(|node| self.instruction(node)).collect()
    }

    fn instruction(&mut self, node: &'a Node) -> Result<Instruction> {
        let site = Site::new(&node.op, node.outs.first(), self.scope().function);
        let blame = |error| site.blame(error);
        let (operation, kind) = if is_function(node).map_err(blame)? {
            self.function(node, &site)?
        } else {
            self.call(node).map_err(blame)?
        };
        let results = node.outs.iter().map(|name| self.define(name, kind).map(Some)).collect::<Result<_>>();
        Ok(Instruction {
            operation,
            results: results.map_err(blame)?,
            last_reads: Default::default(),
            site: site.into(),
        })
    }

    /// Any node but a `Function`, and the kind of its results.
    fn call(&mut self, node: &'a Node) -> Result<(Operation, Kind<'a>)> {
        let arguments = node.args.iter().flatten().map(|argument| match argument {
            syntax::Argument::Absent => Ok(Argument::None),
            syntax::Argument::One(name) => self.find(name).map(Argument::One),
            syntax::Argument::Tuple(names) => self.find_all(names).map(Argument::Tuple),
        });
        let arguments = arguments.collect::<Result<_>>()?;
        operation(node, arguments, &self.scope().kinds)
    }

    fn function(&mut self, node: &'a Node, site: &Site) -> Result<(Operation, Kind<'a>)> {
        let blame = |error| site.blame(error);
        let (Some(parameters), Some(nodes), Some(outputs), None) =
            (&node.params, &node.nodes, &node.outputs, &node.args)
        else {
            return Err(blame(error!(Value, "it needs `params`, `nodes` and `outputs`, in place of `args`")));
        };
        let signature = Signature { name: &node.outs[0], arity: parameters.len(), outputs: outputs.len() };
        self.scopes.push(Scope::new(Some(signature)));
        parameters.iter().try_for_each(|name| self.define(name, Kind::Unknown).map(drop)).map_err(blame)?;
        let instructions = self.instructions(nodes)?;
        let outputs = self.find_all(outputs).map_err(blame)?;
        let body = self.finish(parameters.len(), instructions, outputs);
        Ok((Operation::Function(body.into()), Kind::Function(signature)))
    }
}

/// Finds the last read of each slot, and the results that nothing reads, so that no value outlives its use.
fn mark_lifetimes(instructions: &mut [Instruction], outputs: &[Slot], slots: usize) {
    let mut is_read_later = vec![false; slots];
    outputs.iter().for_each(|&slot| is_read_later[slot] = true);
    for instruction in instructions.iter_mut().rev() {
        instruction.results.iter_mut().for_each(|result| *result = result.filter(|&slot| is_read_later[slot]));
        let reads = instruction.operation.reads().into_iter();
        instruction.last_reads = reads.filter(|&slot| !std::mem::replace(&mut is_read_later[slot], true)).collect();
    }
}
