//! Proves from the primitives' declarations that a rule is linear in `dout`, which transposing it relies on.

use crate::engine::graph::{Action, Instruction, Packed, Procedure, Program};
use crate::ir::{Kind, Type};
use crate::ops::{OnesLike, ScalarLike, ZerosLike};
use crate::plan::Block;
use crate::primitive::OpRef;
use crate::rule::marks::is_mark;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Result, error};

/// Calls that are followed. A rule that nests more is not proved linear.
const DEEPEST: usize = 32;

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
    let advice = "give the primitive a `tangent` function, or a `compose` function beside its `kernel`";
    match worst(Proof { program, calls: Vec::new() }.of_target(0, leaves.collect_cold(), 0).into_iter()) {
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

/// The degree of a value that is now the one and now the other, or that holds both.
fn join(a: Degree, b: Degree) -> Degree {
    match (a, b) {
        (Zero, only) | (only, Zero) | (only @ Other(_), _) | (_, only @ Other(_)) => only,
        _ if a == b => a,
        _ => Other("Switch"),
    }
}

fn leaf_count(ty: &Type) -> usize {
    match ty {
        Type::Tuple(items) | Type::Closure(_, items) => items.iter().map(leaf_count).sum(),
        _ => usize::from(matches!(ty, Type::Tensor(_) | Type::Any)),
    }
}

/// The degrees of the leaves of a value, once it has the type `to`.
fn converted(from: &Type, mut degrees: &[Degree], to: &Type) -> Vec<Degree> {
    match (from, to) {
        (Type::Tuple(a), Type::Tuple(b)) | (Type::Closure(_, a), Type::Closure(_, b)) if a.len() == b.len() => {
            let part = |(a, b)| converted(a, degrees.split_off(..leaf_count(a)).unwrap_or_default(), b);
            a.iter().zip(b.iter()).flat_map(part).collect_cold()
        }
        _ => vec![degrees.iter().copied().fold(Zero, join); leaf_count(to)],
    }
}

struct Proof<'a> {
    program: &'a Program,
    /// A function, the degrees of its leaves, and those of its result as far as they are known.
    calls: Vec<(usize, Vec<Degree>, Vec<Degree>)>,
}

impl Proof<'_> {
    /// The degrees of a function's result. Those of a recursive one are found by iteration.
    fn of_target(&mut self, target: usize, leaves: Vec<Degree>, depth: usize) -> Vec<Degree> {
        if let Some(known) = self.calls.iter().find(|known| (known.0, &known.1) == (target, &leaves)) {
            return known.2.clone();
        }
        let (function, at) = (&self.program.functions[target], self.calls.len());
        self.calls.push((target, leaves.clone(), vec![Zero; function.result.leaves.len()]));
        loop {
            let found = self.of_function(function, &leaves, depth);
            let found: Vec<Degree> =
                self.calls[at].2.iter().zip(found).map(|(&before, now)| join(before, now)).collect_cold();
            if found == self.calls[at].2 || self.program.functions.len() == 1 {
                return found;
            }
            self.calls.truncate(at + 1);
            self.calls[at].2 = found;
        }
    }

    fn of_function(&mut self, function: &Procedure, leaves: &[Degree], depth: usize) -> Vec<Degree> {
        let mut degrees = vec![Constant; function.registers];
        let given = function.params.iter().zip(leaves).filter_map(|(reg, &degree)| Some(((*reg)?, degree)));
        let constants = function.constants.iter().map(|(reg, array)| (*reg, of_constant(array)));
        given.chain(constants).for_each(|(reg, degree)| degrees[reg as usize] = degree);
        for instruction in &function.instructions {
            let of_operand = |packed: &Packed| packed.leaves.iter().map(|&reg| degrees[reg as usize]).collect_cold();
            let results =
                self.of_instruction(instruction, instruction.operands.iter().map(of_operand).collect_cold(), depth);
            instruction.result.leaves.iter().zip(results).for_each(|(&reg, degree)| degrees[reg as usize] = degree);
        }
        function.result.leaves.iter().map(|&reg| degrees[reg as usize]).collect_cold()
    }

    fn of_instruction(&mut self, instruction: &Instruction, operands: Vec<Vec<Degree>>, depth: usize) -> Vec<Degree> {
        let depends = |operand: &Vec<Degree>| operand.iter().any(|degree| matches!(degree, Linear | Other(_)));
        let whole = |operand: &Vec<Degree>| operand.iter().copied().fold(Zero, join);
        let Packed { ty, leaves } = &instruction.result;
        let degree = match &instruction.action {
            Action::Run(block) => return of_block(block, &operands[0]),
            Action::Dynamic(Kind::Primitive(site)) => {
                of_call(site.op.as_ref(), &operands.iter().map(whole).collect_cold::<Vec<_>>())
            }
            Action::Call { targets, .. } if depth < DEEPEST && !operands[targets.len()..].iter().any(depends) => {
                let mut degrees = vec![Zero; leaves.len()];
                for (&target, leaves) in targets.iter().zip(operands) {
                    let arm = converted(
                        &self.program.functions[target].result.ty,
                        &self.of_target(target, leaves, depth + 1),
                        ty,
                    );
                    degrees.iter_mut().zip(arm).for_each(|(degree, arm)| *degree = join(*degree, arm));
                }
                return degrees;
            }
            _ if !operands.iter().any(depends) => Constant,
            Action::Convert => return converted(&instruction.operands[0].ty, &operands[0], ty),
            Action::Dynamic(Kind::Like | Kind::LikeOrRows | Kind::Part(_) | Kind::TupleGetItem { .. }) => {
                whole(&operands[0])
            }
            Action::Dynamic(Kind::Accumulate) => operands.iter().map(whole).fold(Zero, join),
            _ => Other("Switch"),
        };
        vec![degree; leaves.len()]
    }
}

fn of_block(block: &Block, inputs: &[Degree]) -> Vec<Degree> {
    let mut degrees: Vec<Degree> = inputs.iter().copied().chain(block.constants.iter().map(of_constant)).collect_cold();
    for statement in &block.statements {
        let inputs: Vec<Degree> = statement.inputs.iter().map(|&reg| degrees[reg as usize]).collect_cold();
        let degree = match statement.call.constant_block().filter(|_| !statement.call.declaration.is_differentiable()) {
            Some(constants) => worst(of_block(constants, &[]).into_iter()),
            None => of_call(statement.call.op.as_ref(), &inputs),
        };
        degrees.extend(statement.outputs().map(|_| degree));
    }
    block.outputs.iter().map(|&reg| degrees[reg as usize]).collect_cold()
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
