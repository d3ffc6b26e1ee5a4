//! A specialised program: functions of registers, whose straight runs are blocks.

use std::sync::Arc;

use crate::ir::{Kind, Type};
use crate::plan::{Block, Call, Reg, Statement};
use crate::util::CollectCold;
use crate::value::Array;

/// A value as its type and the registers of that type's leaves.
#[derive(Clone)]
pub(crate) struct Packed {
    pub(crate) ty: Type,
    pub(crate) leaves: Vec<Reg>,
}

pub(crate) enum Action {
    /// Runs a block on the leaves of the one operand.
    Run(Arc<Block>),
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

pub(crate) struct Procedure {
    pub(crate) name: Arc<str>,
    pub(crate) registers: usize,
    /// The register of each leaf of the captures and arguments, if it is read.
    pub(crate) params: Vec<Option<Reg>>,
    pub(crate) constants: Vec<(Reg, Array)>,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) result: Packed,
    /// Whether a tape that records it saves only its inputs.
    pub(crate) is_checkpoint: bool,
}

/// The first function is the entry.
pub(crate) struct Program {
    pub(crate) functions: Vec<Procedure>,
}

impl Program {
    /// [`calls`](Self::calls), without those that are known to depend only on the first `count` leaves of the entry.
    pub(crate) fn calls_after(&self, count: usize) -> Vec<&Call> {
        let entry = &self.functions[0];
        let [only @ Instruction { action: Action::Run(block), .. }] = &entry.instructions[..] else {
            return self.calls().collect_cold();
        };
        let mut depends: Vec<bool> =
            only.reads().map(|reg| !entry.params.iter().take(count).any(|&param| param == Some(reg))).collect_cold();
        depends.resize(block.register_count(), false);
        let is_after = |statement: &&Statement| {
            let is_after = statement.inputs.iter().any(|&reg| depends[reg as usize]);
            statement.outputs().for_each(|reg| depends[reg as usize] = is_after);
            is_after
        };
        block.statements.iter().filter(is_after).map(|statement| &*statement.call).collect_cold()
    }

    /// The calls of primitives whose operands are known beforehand.
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        let instructions = self.functions.iter().flat_map(|function| &function.instructions);
        let blocks =
            instructions.filter_map(|one| if let Action::Run(block) = &one.action { Some(block) } else { None });
        blocks.flat_map(|block| &block.statements).map(|statement| &*statement.call)
    }
}
