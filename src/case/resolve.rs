//! Turns the names of a case into slots and primitives.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::program::{Application, Body, Capture, ITSELF, Instruction, Operation, Slot};
use super::syntax::{self, Node};
use super::{did_you_mean, within};
use crate::{Argument, AttributeValue, DynPrimitive, Error, Result, declarations, ensure, error};

/// The operations on functions, which are not primitives.
const FORMS: [&str; 5] = ["Function", "Call", "Partial", "Switch", "Depend"];

pub fn resolve(inputs: &[&str], nodes: &[Node], outputs: &[String]) -> Result<Body> {
    Resolver::default().body(None, inputs, nodes, outputs)
}

#[derive(Default)]
struct Resolver<'a> {
    /// The bodies around the present node, outermost first.
    scopes: Vec<Scope<'a>>,
    /// Every name so far, in or out of scope.
    defined: HashSet<&'a str>,
}

#[derive(Default)]
struct Scope<'a> {
    slots: HashMap<&'a str, Slot>,
    captures: Vec<Capture>,
    last: Slot,
}

impl<'a> Scope<'a> {
    fn add(&mut self, name: &'a str) -> Slot {
        self.last += 1;
        self.slots.insert(name, self.last);
        self.last
    }
}

impl<'a> Resolver<'a> {
    fn body(
        &mut self,
        name: Option<&'a str>,
        parameters: &[&'a str],
        nodes: &'a [Node],
        outputs: &'a [String],
    ) -> Result<Body> {
        let slots = name.map(|name| (name, ITSELF)).into_iter().collect();
        self.scopes.push(Scope { slots, captures: Vec::new(), last: ITSELF });
        parameters.iter().try_for_each(|parameter| self.define(parameter).map(drop))?;
        let mut instructions = nodes.iter().map(|node| self.instruction(node)).collect::<Result<Vec<_>>>()?;
        let outputs = self.find_all(outputs).map_err(|error| within("`outputs`", error))?;
        let Scope { captures, last, .. } = self.scopes.pop().expect("pushed above");
        mark_lifetimes(&mut instructions, &outputs, last + 1);
        let name = name.unwrap_or_default().into();
        Ok(Body { name, parameters: parameters.len(), slots: last + 1, captures, instructions, outputs })
    }

    fn define(&mut self, name: &'a str) -> Result<Slot> {
        ensure!(self.defined.insert(name), Value, "`{name}` is defined twice");
        Ok(self.scopes.last_mut().expect("inside a body").add(name))
    }

    /// The slot of a name in the present body. Each function between that and its definition captures it.
    fn find(&mut self, name: &'a str) -> Result<Slot> {
        let Some(level) = self.scopes.iter().rposition(|scope| scope.slots.contains_key(name)) else {
            ensure!(!self.defined.contains(name), Value, "`{name}` is not defined here, only inside a function");
            let visible = self.scopes.iter().flat_map(|scope| scope.slots.keys().copied());
            return Err(error!(Value, "`{name}` is not defined{}", did_you_mean(name, visible)));
        };
        let slot = self.scopes[level].slots[name];
        Ok(self.scopes[level + 1..].iter_mut().fold(slot, |outer, scope| {
            let inner = scope.add(name);
            scope.captures.push(Capture { outer, inner });
            inner
        }))
    }

    fn find_all(&mut self, names: &'a [String]) -> Result<Vec<Slot>> {
        names.iter().map(|name| self.find(name)).collect()
    }

    fn instruction(&mut self, node: &'a Node) -> Result<Instruction> {
        let label = node.outs.first().map_or_else(|| "a node without `outs`".into(), |name| format!("node `{name}`"));
        let mut resolve = || {
            let operation = self.operation(node)?;
            Ok((operation, node.outs.iter().map(|name| self.define(name).map(Some)).collect::<Result<_>>()?))
        };
        let (operation, results) = resolve().map_err(|error: Error| match error.primitive() {
            Some(_) => within(&label, error),
            None => within(&label, within(&node.op, error)),
        })?;
        Ok(Instruction { operation, results, last_reads: Vec::new(), label })
    }

    fn operation(&mut self, node: &'a Node) -> Result<Operation> {
        let is_form = FORMS.contains(&&*node.op);
        if is_form {
            ensure!(node.attrs.as_ref().is_none_or(|all| all.0.is_empty()), Value, "it takes no `attrs`");
            let results = node.outs.len();
            ensure!(node.op == "Call" || results == 1, Value, "it has 1 output, but `outs` names {results}");
        }
        if node.op == "Function" {
            return self.function(node).map(Operation::Function);
        }
        let has_body = node.params.is_some() || node.nodes.is_some() || node.outputs.is_some();
        let primitive = (!is_form).then(|| primitive(node)).transpose()?;
        ensure!(!has_body, Value, "only a Function has `params`, `nodes` and `outputs`");
        let arguments = node.args.iter().flatten().map(|argument| match argument {
            syntax::Argument::Absent => Ok(Argument::None),
            syntax::Argument::One(name) => self.find(name).map(Argument::One),
            syntax::Argument::Tuple(names) => self.find_all(names).map(Argument::Tuple),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let Some(primitive) = primitive else { return form(&node.op, &arguments) };
        let (declaration, given) = (primitive.declaration(), arguments.len());
        ensure!(given <= declaration.inputs().len(), Type, "{given} `args` are too many for {declaration}");
        Ok(Operation::Primitive(Application { primitive, arguments }))
    }

    fn function(&mut self, node: &'a Node) -> Result<Body> {
        let (Some(parameters), Some(nodes), Some(outputs), None) =
            (&node.params, &node.nodes, &node.outputs, &node.args)
        else {
            return Err(error!(Value, "it needs `params`, `nodes` and `outputs`, in place of `args`"));
        };
        let parameters: Vec<&str> = parameters.iter().map(String::as_str).collect();
        self.body(Some(&node.outs[0]), &parameters, nodes, outputs)
    }
}

fn form(op: &str, arguments: &[Argument<Slot>]) -> Result<Operation> {
    let slot = |argument: &Argument<Slot>| match argument {
        Argument::One(slot) => Ok(*slot),
        _ => Err(error!(Type, "each of its `args` must be one name")),
    };
    Ok(match (op, &*arguments.iter().map(slot).collect::<Result<Vec<_>>>()?) {
        ("Call", &[function, ref rest @ ..]) => Operation::Call { function, arguments: rest.into() },
        ("Partial", &[function, ref rest @ ..]) => Operation::Partial { function, arguments: rest.into() },
        ("Switch", &[condition, then, otherwise]) => Operation::Switch { condition, then, otherwise },
        ("Depend", &[value, after]) => Operation::Depend { value, after },
        ("Switch", _) => return Err(error!(Type, "its `args` must be a condition and two values")),
        ("Depend", _) => return Err(error!(Type, "its `args` must be two values")),
        _ => return Err(error!(Type, "its `args` must start with a function")),
    })
}

fn primitive(node: &Node) -> Result<DynPrimitive> {
    if crate::declaration(&node.op).is_err() && declarations().iter().all(|known| known.name() != node.op) {
        let known = declarations().iter().map(|known| known.name()).chain(FORMS);
        return Err(error!(Value, "unknown primitive{}", did_you_mean(&node.op, known)));
    }
    let mut seen = HashSet::new();
    let mut attributes = Vec::new();
    for (name, value) in node.attrs.iter().flat_map(|all| &all.0) {
        ensure!(seen.insert(name), Value, "attribute `{name}` is given twice");
        attributes.push((&**name, attribute(value).map_err(|error| within(format_args!("`{name}`"), error))?));
    }
    Ok(DynPrimitive::new(&node.op, &attributes)?.with_outputs(node.outs.len()))
}

fn attribute(value: &Value) -> Result<AttributeValue> {
    Ok(match value {
        Value::Null => AttributeValue::Null,
        Value::Bool(flag) => AttributeValue::Bool(*flag),
        Value::Number(number) if let Some(integer) = number.as_i64() => AttributeValue::Int(integer),
        Value::Number(number) if let Some(float) = number.as_f64() => AttributeValue::Float(float),
        Value::String(text) => AttributeValue::Text(text.clone()),
        Value::Array(items) => AttributeValue::List(items.iter().map(attribute).collect::<Result<_>>()?),
        _ => return Err(error!(Type, "an attribute is a number, a bool, a string, a list or null")),
    })
}

/// Finds the last read of each slot, and the results that nothing reads, so that no value outlives its use.
fn mark_lifetimes(instructions: &mut [Instruction], outputs: &[Slot], slots: usize) {
    let mut is_read_later = vec![false; slots];
    outputs.iter().for_each(|&slot| is_read_later[slot] = true);
    for instruction in instructions.iter_mut().rev() {
        instruction.results.iter_mut().for_each(|result| *result = result.filter(|&slot| is_read_later[slot]));
        instruction.last_reads = instruction.operation.reads();
        instruction.last_reads.retain(|&slot| !std::mem::replace(&mut is_read_later[slot], true));
    }
}
