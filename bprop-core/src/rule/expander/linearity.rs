//! Proves from the primitives' declarations that a rule is linear in `dout`, which transposing it relies on.

use crate::engine::graph::{Action, Procedure, Program};
use crate::ir::Kind;
use crate::ops::{OnesLike, ScalarLike, ZerosLike};
use crate::plan::Block;
use crate::primitive::OpRef;
use crate::rule::marks::is_mark;
use crate::value::Array;
use crate::{Result, error};

/// Calls that are followed. A rule that nests more, or recurses, is not proved linear.
const DEEPEST: usize = 16;

/// How a value depends on `dout`.
#[derive(Clone, Copy, PartialEq)]
enum Degree {
    Zero,
    Constant,
    Linear,
    /// In some other way, through the primitive of this name.
    Other(&'static str),
}

use Degree::{Constant, Linear, Other, Zero};

/// The entry's leaves from `first_dout` on are the douts.
pub(super) fn require_linear(program: &Program, first_dout: usize) -> Result<()> {
    let entry = &program.functions[0];
    let leaves = (0..entry.params.len()).map(|leaf| if leaf < first_dout { Constant } else { Linear });
    let advice = "give the primitive a `tangent` function";
    match of_function(program, entry, leaves.collect(), 0) {
        Zero | Linear => Ok(()),
        Constant => Err(error!(General, "the rule is not linear in `dout`, since a gradient ignores it; {advice}")),
        Other(name) => Err(error!(
            General,
            "the rule is not linear in `dout` at `{name}`; {advice}, or declare `{name}` with `linear(..)` if it is"
        )),
    }
}

/// The worst degree among values that should all be linear.
fn worst(degrees: impl Iterator<Item = Degree>) -> Degree {
    let severity = |degree: &Degree| [Zero, Linear, Constant].iter().position(|known| known == degree).unwrap_or(3);
    degrees.max_by_key(severity).unwrap_or(Zero)
}

fn of_constant(array: &Array) -> Degree {
    if array.is_all_zeros() { Zero } else { Constant }
}

fn of_function(program: &Program, function: &Procedure, leaves: Vec<Degree>, depth: usize) -> Degree {
    let mut degrees = vec![Constant; function.registers];
    function
        .params
        .iter()
        .zip(leaves)
        .for_each(|(reg, degree)| reg.iter().for_each(|&reg| degrees[reg as usize] = degree));
    function.constants.iter().for_each(|(reg, array)| degrees[*reg as usize] = of_constant(array));
    for instruction in &function.instructions {
        let operands = instruction.operands.iter();
        let operands: Vec<Vec<Degree>> =
            operands.map(|packed| packed.leaves.iter().map(|&reg| degrees[reg as usize]).collect()).collect();
        let depends = |operand: &Vec<Degree>| operand.iter().any(|degree| matches!(degree, Linear | Other(_)));
        let whole = |operand: &Vec<Degree>| worst(operand.iter().copied());
        let degree = match &instruction.action {
            Action::Run(block) => {
                let results = instruction.result.leaves.iter().zip(of_block(block, &operands[0]));
                results.for_each(|(&reg, degree)| degrees[reg as usize] = degree);
                continue;
            }
            Action::Dynamic(Kind::Primitive(site)) => {
                of_call(site.op.as_ref(), &operands.iter().map(whole).collect::<Vec<_>>())
            }
            _ if !operands.iter().any(depends) => Constant,
            Action::Call { targets, .. } if depth < DEEPEST && !operands[targets.len()..].iter().any(depends) => {
                let arms = targets.iter().zip(operands);
                match worst(
                    arms.map(|(&target, leaves)| of_function(program, &program.functions[target], leaves, depth + 1)),
                ) {
                    Constant => Other("Switch"),
                    degree => degree,
                }
            }
            Action::Convert
            | Action::Dynamic(Kind::Like | Kind::LikeOrRows | Kind::Part(_) | Kind::TupleGetItem { .. }) => {
                whole(&operands[0])
            }
            Action::Dynamic(Kind::Accumulate) => worst(operands.iter().map(whole)),
            _ => Other("Switch"),
        };
        instruction.result.leaves.iter().for_each(|&reg| degrees[reg as usize] = degree);
    }
    worst(function.result.leaves.iter().map(|&reg| degrees[reg as usize]))
}

fn of_block(block: &Block, inputs: &[Degree]) -> Vec<Degree> {
    let mut degrees: Vec<Degree> = inputs.iter().copied().chain(block.constants.iter().map(of_constant)).collect();
    for statement in &block.statements {
        let inputs: Vec<Degree> = statement.inputs.iter().map(|&reg| degrees[reg as usize]).collect();
        let degree = match statement.call.constant_block().filter(|_| !statement.call.declaration.is_differentiable()) {
            Some(constants) => worst(of_block(constants, &[]).into_iter()),
            None => of_call(statement.call.op.as_ref(), &inputs),
        };
        degrees.extend(statement.outputs().map(|_| degree));
    }
    block.outputs.iter().map(|&reg| degrees[reg as usize]).collect()
}

fn of_call(op: OpRef<'_>, inputs: &[Degree]) -> Degree {
    let declaration = op.declaration();
    // The engines emit these three where a shape is known only at run time, and no binding can say what they are.
    if declaration.is::<ZerosLike>() {
        return Zero;
    } else if declaration.is::<OnesLike>() || declaration.is::<ScalarLike>() {
        return Constant;
    } else if is_mark(declaration) {
        return inputs[0];
    } else if let other @ Other(_) = worst(inputs.iter().copied()) {
        return other;
    }
    let outside_is_constant = |set: &[usize]| (0..inputs.len()).all(|at| inputs[at] != Linear || set.contains(&at));
    let by_set = op.linear_sets().filter(|set| !set.is_empty() && outside_is_constant(set));
    let linear = by_set.map(|set| worst(set.iter().map(|&at| inputs[at]))).find(|degree| *degree != Constant);
    linear.unwrap_or(if inputs.contains(&Linear) { Other(declaration.name) } else { Constant })
}
