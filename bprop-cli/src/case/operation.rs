//! Finds the operation that a node names, and checks the node against it.

use std::collections::HashSet;

use bprop::__bindings::other_name;
use bprop::{Argument, Arity, AttributeValue, DynPrimitive, Result, declarations, ensure, error};
use serde_json::Value;

use super::kind::Kind;
use super::program::{Application, Operation, Slot};
use super::syntax::Node;
use super::{did_you_mean, within};

/// The operations that take or give functions, which primitives cannot.
const FORMS: [&str; 5] = ["Function", "Call", "Partial", "Switch", "Depend"];

/// Whether a node is a `Function`. It is an error if its keys do not suit its `op`.
pub fn is_function(node: &Node) -> Result<bool> {
    let (op, results) = (&*node.op, node.outs.len());
    let known = || declarations().iter().map(|declaration| declaration.name()).chain(FORMS);
    let hint = || other_name(op).unwrap_or_else(|| did_you_mean(op, known()));
    ensure!(known().any(|name| name == op), Value, "unknown primitive{}", hint());
    if FORMS.contains(&op) {
        ensure!(node.attrs.as_ref().is_none_or(|all| all.0.is_empty()), Value, "it takes no `attrs`");
        ensure!(op == "Call" || results == 1, Value, "it has 1 output, but `outs` names {results}");
    }
    let has_body = node.params.is_some() || node.nodes.is_some() || node.outputs.is_some();
    ensure!(op == "Function" || !has_body, Value, "only a Function has `params`, `nodes` and `outputs`");
    Ok(op == "Function")
}

/// The operation of any node but a `Function`, and the kind of its results. `kinds` are those of the slots.
pub fn operation<'a>(node: &Node, arguments: Vec<Argument<Slot>>, kinds: &[Kind<'a>]) -> Result<(Operation, Kind<'a>)> {
    if !FORMS.contains(&&*node.op) {
        arguments.iter().flat_map(Argument::as_slice).try_for_each(|&slot| kinds[slot].require_tensor())?;
        return Ok((Operation::Primitive(application(node, arguments)?), Kind::Tensor));
    }
    let slot = |argument: &Argument<Slot>| match argument {
        Argument::One(slot) => Ok(*slot),
        _ => Err(error!(Type, "each of its `args` must be one name")),
    };
    Ok(match (&*node.op, &*arguments.iter().map(slot).collect::<Result<Vec<_>>>()?) {
        ("Call", &[function, ref rest @ ..]) => {
            kinds[function].require_callable(rest.len(), node.outs.len())?;
            (Operation::Call { function, arguments: rest.into() }, Kind::Unknown)
        }
        ("Partial", &[function, ref rest @ ..]) => {
            (Operation::Partial { function, arguments: rest.into() }, kinds[function].partial(rest.len())?)
        }
        ("Switch", &[condition, then, otherwise]) => {
            kinds[condition].require_tensor()?;
            (Operation::Switch { condition, then, otherwise }, kinds[then].either(kinds[otherwise])?)
        }
        ("Depend", &[value, after]) => (Operation::Depend { value, after }, kinds[value]),
        ("Switch", _) => return Err(error!(Type, "its `args` must be a condition and two values")),
        ("Depend", _) => return Err(error!(Type, "its `args` must be two values")),
        _ => return Err(error!(Type, "its `args` must start with a function")),
    })
}

fn application(node: &Node, arguments: Vec<Argument<Slot>>) -> Result<Application> {
    let (mut seen, mut attributes) = (HashSet::new(), Vec::new());
    for (name, value) in node.attrs.iter().flat_map(|all| &all.0) {
        ensure!(seen.insert(name), Value, "attribute `{name}` is given twice");
        attributes.push((&**name, attribute(value).map_err(|error| within(format_args!("`{name}`"), error))?));
    }
    let primitive = DynPrimitive::new(&node.op, &attributes)?.with_outputs(node.outs.len());
    let (declaration, given) = (primitive.declaration(), arguments.len());
    ensure!(given <= declaration.inputs().len(), Type, "{given} `args` are too many for {declaration}");
    for (input, argument) in declaration.inputs().iter().zip(&arguments) {
        let fits = input.arity() == Arity::Tuple || !matches!(argument, Argument::Tuple(_));
        ensure!(fits, Type, "`{}` is one tensor, not a list", input.name());
    }
    Ok(Application { primitive, arguments: arguments.into() })
}

pub fn attribute(value: &Value) -> Result<AttributeValue> {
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
