//! A specialised program: functions of registers, whose straight runs are blocks.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::ir::{Kind, Type};
use crate::plan::{Block, Reg};
use crate::value::Array;

/// A value as its type and the registers of that type's leaves.
#[derive(Clone)]
pub(crate) struct Packed {
    pub(crate) ty: Type,
    pub(crate) leaves: Vec<Reg>,
}

pub(crate) enum Action {
    /// Runs a block on the leaves of the one operand.
    Run(Box<Block>),
    /// Calls a function of this program on the leaves of the operand with the same index. With a `Switch` or a
    /// `SwitchLayer`, the last operand chooses the target.
    Call { switch: Option<Kind>, targets: Vec<usize> },
    /// Gives the one operand the result's type.
    Convert,
    /// A statement whose operands are known only at run time.
    Dynamic(Kind),
}

pub(crate) struct Instruction {
    pub(crate) action: Action,
    pub(crate) operands: Vec<Packed>,
    pub(crate) result: Packed,
    /// The registers that nothing later reads.
    pub(crate) released: Vec<Reg>,
}

impl Instruction {
    pub(crate) fn reads(&self) -> impl Iterator<Item = Reg> {
        self.operands.iter().flat_map(|operand| operand.leaves.iter().copied())
    }
}

pub(crate) struct Function {
    pub(crate) name: Arc<str>,
    pub(crate) registers: usize,
    /// The register of each leaf of the captures and arguments, if it is read.
    pub(crate) params: Vec<Option<Reg>>,
    pub(crate) constants: Vec<(Reg, Array)>,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) result: Packed,
}

/// The first function is the entry.
pub(crate) struct Program {
    pub(crate) functions: Vec<Function>,
}

fn names(regs: impl IntoIterator<Item = Reg>, sigil: char) -> String {
    regs.into_iter().map(|reg| format!("{sigil}{reg}")).collect::<Vec<_>>().join(", ")
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, function) in self.functions.iter().enumerate() {
            writeln!(
                f,
                "function @{index} {}({})",
                function.name,
                names(function.params.iter().flatten().copied(), 'r')
            )?;
            function.constants.iter().try_for_each(|(reg, constant)| writeln!(f, "  r{reg} = {constant}"))?;
            for instruction in &function.instructions {
                let (writes, reads) =
                    (names(instruction.result.leaves.iter().copied(), 'r'), names(instruction.reads(), 'r'));
                let action = match &instruction.action {
                    Action::Run(_) => "Block".into(),
                    Action::Call { targets, .. } => {
                        format!("Call{{{}}}", names(targets.iter().map(|&at| at as Reg), '@'))
                    }
                    Action::Convert => format!("Convert{{{}}}", instruction.result.ty),
                    Action::Dynamic(kind) => kind.to_string(),
                };
                writeln!(f, "  {writes} = {action}({reads})")?;
                if let Action::Run(block) = &instruction.action {
                    block.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
                }
            }
            writeln!(f, "  return {}: {}", names(function.result.leaves.iter().copied(), 'r'), function.result.ty)?;
        }
        Ok(())
    }
}

impl Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given =
            self.inputs.iter().map(|meta| format!("input {meta}")).chain(self.constants.iter().map(Array::to_string));
        given.enumerate().try_for_each(|(reg, text)| writeln!(f, "%{reg} = {text}"))?;
        for statement in &self.statements {
            let (writes, reads) = (names(statement.outputs(), '%'), names(statement.inputs.iter().copied(), '%'));
            let results: Vec<_> = statement.call.outputs.iter().map(ToString::to_string).collect();
            writeln!(f, "{writes} = {}({reads}): {}", statement.call.op.as_ref(), results.join(", "))?;
        }
        writeln!(f, "yield {}", names(self.outputs.iter().copied(), '%'))
    }
}
