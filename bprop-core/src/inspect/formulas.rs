//! A list of calls as formulas: a value that is used once is written where it is used.

use super::drawing::constant_text;
use super::joined;
use super::listing::{Content, Id, Line, Section, Verb};
use crate::Arity;
use crate::primitive::OpRef;
use crate::util::CollectCold;

/// The characters beyond which a part of a formula gets a line of its own.
const LONGEST_PART: usize = 56;

/// How tightly an expression holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Comparison,
    Sum,
    Product,
    Sign,
    Atom,
}

#[derive(Clone)]
struct Expression(String, Precedence);

impl Expression {
    fn atom(text: impl Into<String>) -> Self {
        Self(text.into(), Precedence::Atom)
    }

    fn bracketed_if(&self, is_loose: bool) -> String {
        if is_loose { format!("({})", self.0) } else { self.0.clone() }
    }
}

fn operator(op: OpRef<'_>) -> Option<(&'static str, Precedence)> {
    Some(match Some(op.declaration()).filter(|declaration| declaration.is_built_in())?.name {
        "Add" => ("+", Precedence::Sum),
        "Sub" => ("-", Precedence::Sum),
        "Mul" => ("*", Precedence::Product),
        "Div" => ("/", Precedence::Product),
        "Neg" => ("-", Precedence::Sign),
        "Less" => ("<", Precedence::Comparison),
        "LessEqual" => ("<=", Precedence::Comparison),
        "Greater" => (">", Precedence::Comparison),
        "GreaterEqual" => (">=", Precedence::Comparison),
        "Equal" => ("==", Precedence::Comparison),
        "NotEqual" => ("!=", Precedence::Comparison),
        _ => return None,
    })
}

/// The attributes of a call that differ from their defaults, each as `name=value`.
pub(super) fn attributes(op: OpRef<'_>) -> impl Iterator<Item = String> {
    let all = op.declaration().attributes.iter().zip(op.primitive.values());
    all.filter(|(attribute, value)| attribute.default().as_ref() != Some(value))
        .map(|(attribute, value)| format!("{}={value}", attribute.name))
}

fn applied(op: OpRef<'_>, operands: &[&Expression]) -> Expression {
    match (operator(op), operands) {
        (Some((sign, own)), [x]) => Expression(format!("{sign}{}", x.bracketed_if(x.1 <= own)), own),
        (Some((sign, own)), [a, b]) => {
            let left = a.bracketed_if(a.1 < own || a.1 == Precedence::Comparison);
            Expression(format!("{left} {sign} {}", b.bracketed_if(b.1 <= own)), own)
        }
        _ => {
            let arguments =
                op.inputs().map(|(input, at)| match joined(operands[at].iter().map(|operand| &operand.0)) {
                    members if input.arity == Arity::Tuple => format!("[{members}]"),
                    nothing if nothing.is_empty() => "none".into(),
                    one => one,
                });
            Expression::atom(format!("{}({})", op.declaration().name, joined(arguments.chain(attributes(op)))))
        }
    }
}

/// The lines that compute each named result. None if the function is more than calls of primitives.
pub(super) fn formulas(function: &Section, results: &[(String, Id)]) -> Option<Vec<String>> {
    let given = |value: &super::listing::Item| match &value.content {
        Content::Constant(array) => match constant_text(array) {
            number if number.starts_with('-') => Expression(number, Precedence::Sign),
            several if array.meta().rank() > 0 && !several.starts_with('[') => {
                Expression(several, Precedence::Comparison)
            }
            text => Expression::atom(text),
        },
        Content::Zero => Expression::atom("0"),
        _ => Expression::atom(value.name.clone().unwrap_or_default()),
    };
    let mut expressions: Vec<Expression> = function.values.iter().map(given).collect_cold();
    let mut uses = vec![0; expressions.len()];
    function.nodes().flat_map(|node| &node.inputs).for_each(|&id| uses[id] += 1);
    let result_name = |id: Id| results.iter().find(|(_, result)| *result == id).map(|(name, _)| name.clone());
    let (mut lines, mut temporaries) = (Vec::new(), (1..).map(|number| format!("t{number}")));
    for Line { work, inputs, outputs } in function.nodes() {
        let Verb::Primitive(op) = work else { return None };
        let expression = applied(op.as_ref(), &inputs.iter().map(|&id| &expressions[id]).collect_cold::<Vec<_>>());
        match outputs[..] {
            [only] if uses[only] == 1 && result_name(only).is_none() && expression.0.len() <= LONGEST_PART => {
                expressions[only] = expression;
            }
            _ => {
                for &id in outputs {
                    let name = result_name(id).or_else(|| (uses[id] > 0).then(|| temporaries.next()).flatten());
                    expressions[id] = Expression::atom(name.unwrap_or_else(|| "_".into()));
                }
                lines.push(format!("{} = {}", joined(outputs.iter().map(|&id| &expressions[id].0)), expression.0));
            }
        }
    }
    let undefined = results.iter().filter(|(name, id)| expressions[*id].0 != *name);
    lines.extend(undefined.map(|(name, id)| format!("{name} = {}", expressions[*id].0)));
    Some(lines)
}
