//! A straight run of calls with known shapes.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::code::Code;
use super::registers::RegMap;
use super::steps::Steps;
use super::{Call, Emitter};
use crate::place::Caller;
use crate::util::chosen;
use crate::value::{Array, Arrays};
use crate::{Abstract, Error, Result};

/// The name of a value, which is defined once.
pub(crate) type Reg = u32;
pub(crate) type Regs = SmallVec<[Reg; 4]>;

/// Where a statement came from, for its errors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) caller: Caller,
    /// The outermost primitive whose composition it is part of.
    pub(crate) composite: Option<&'static str>,
}

impl Origin {
    pub(crate) fn blame(self, error: Error) -> Error {
        self.composite.into_iter().fold(error, |error, name| error.within(name, None)).at(self.caller)
    }
}

#[derive(Clone)]
pub(crate) struct Statement {
    pub(crate) call: Arc<Call>,
    pub(crate) inputs: Regs,
    /// The first output; the others follow it.
    pub(crate) first: Reg,
    pub(crate) origin: Origin,
}

impl Statement {
    pub(crate) fn outputs(&self) -> std::ops::Range<Reg> {
        self.first..self.first + self.call.outputs.len() as Reg
    }
}

/// Registers are numbered through the inputs, the constants and the statements' outputs, in that order.
pub(crate) struct Block {
    pub(crate) inputs: Vec<Abstract>,
    pub(crate) constants: Vec<Array>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) outputs: Vec<Reg>,
    pub(super) simplify: bool,
    /// Whether it is what register code leaves to arrays.
    pub(super) is_among_arrays: bool,
    plan: OnceLock<Plan>,
}

enum Plan {
    Steps(Steps),
    Code(Box<Code>),
}

impl Block {
    /// Makes a block of statements in an emitter's registers, and says which of those are its inputs.
    pub(crate) fn new(emitter: &Emitter, statements: Vec<Statement>, outputs: &[Reg]) -> (Self, Vec<Reg>) {
        Self::taking(emitter, &[], statements, outputs)
    }

    /// [`new`](Self::new) for a block whose first inputs are `given`, whether or not it reads them.
    pub(crate) fn taking(
        source: &dyn Facts,
        given: &[Reg],
        mut statements: Vec<Statement>,
        outputs: &[Reg],
    ) -> (Self, Vec<Reg>) {
        let mut names = RegMap::new(statements.len(), source.register_count());
        let defined = || statements.iter().flat_map(Statement::outputs);
        defined().chain(given.iter().copied()).for_each(|reg| _ = names.set(reg, Some(0)));
        let read = statements.iter().flat_map(|statement| &statement.inputs).chain(outputs);
        let (constants, free): (Vec<Reg>, Vec<Reg>) = read
            .copied()
            .filter(|&reg| names.set(reg, Some(0)).is_none())
            .partition(|&reg| source.constant_in(reg).is_some());
        let inputs = [given, &free].concat();
        let mut next = (inputs.len() + constants.len()) as Reg;
        // What is given is read from there, even if a statement computes it along with something else.
        defined().zip(next..).for_each(|(reg, name)| _ = names.set(reg, Some(name)));
        inputs.iter().chain(&constants).zip(0..).for_each(|(&reg, name)| _ = names.set(reg, Some(name)));
        for statement in &mut statements {
            statement.inputs.iter_mut().for_each(|reg| *reg = names.at(*reg));
            statement.first = next;
            next += statement.call.outputs.len() as Reg;
        }
        let block = Self {
            inputs: inputs.iter().filter_map(|&reg| source.meta(reg).cloned()).collect(),
            constants: constants.iter().filter_map(|&reg| source.constant_in(reg).cloned()).collect(),
            statements,
            outputs: outputs.iter().map(|&reg| names.at(reg)).collect(),
            simplify: source.simplifies(),
            is_among_arrays: false,
            plan: OnceLock::new(),
        };
        (block, inputs)
    }

    /// The statements that lead from the registers `given` to `outputs`, and the block's inputs that they need besides.
    pub(crate) fn part(&self, given: &[Reg], outputs: &[Reg]) -> (Self, Vec<Reg>) {
        let (mut live, mut is_given) = (self.mask(outputs), self.mask(given));
        is_given.resize(live.len(), false);
        let is_needed = |statement: &&Statement| {
            statement.outputs().for_each(|reg| live[reg as usize] &= !is_given[reg as usize]);
            statement.keep_if_needed(&mut live)
        };
        let mut statements: Vec<_> = self.statements.iter().rev().filter(is_needed).cloned().collect();
        statements.reverse();
        Self::taking(self, given, statements, outputs)
    }

    /// This block with more inputs, which are like `metas`. Its own are at the positions `read`.
    pub(crate) fn widened(&self, metas: &[Abstract], read: &[usize]) -> Self {
        let (mut emitter, mut statements) = (Emitter::apart(), Vec::new());
        let given = emitter.unknowns(metas);
        let outputs = emitter.inline(self, &read.iter().map(|&at| given[at]).collect::<Vec<_>>(), &mut statements);
        Self::taking(&emitter, &given, statements, &outputs).0
    }

    /// Which of all the registers are among these.
    pub(crate) fn mask(&self, registers: &[Reg]) -> Vec<bool> {
        let mut mask = vec![false; self.register_count()];
        registers.iter().for_each(|&reg| mask[reg as usize] = true);
        mask
    }

    /// The statement that computes a register.
    pub(crate) fn maker(&self, reg: Reg) -> Option<&Statement> {
        let after = self.statements.partition_point(|statement| statement.outputs().end <= reg);
        self.statements.get(after).filter(|statement| statement.first <= reg)
    }

    pub(crate) fn abstract_of(&self, reg: Reg) -> &Abstract {
        match (self.maker(reg), Facts::constant_in(self, reg)) {
            (Some(statement), _) => &statement.call.outputs[(reg - statement.first) as usize],
            (_, Some(constant)) => constant.meta(),
            _ => &self.inputs[reg as usize],
        }
    }

    pub(crate) fn register_count(&self) -> usize {
        let before = self.inputs.len() + self.constants.len();
        self.statements.last().map_or(before, |last| last.outputs().end as usize)
    }

    /// Which registers it takes to compute the outputs that are `kept`.
    pub(crate) fn needed_for(&self, kept: &[bool]) -> Vec<bool> {
        let mut live = vec![false; self.register_count()];
        self.outputs.iter().zip(kept).for_each(|(&reg, kept)| live[reg as usize] |= kept);
        self.statements.iter().rev().for_each(|statement| _ = statement.keep_if_needed(&mut live));
        live
    }

    /// A block of the outputs that are `kept`, and of the inputs that are needed for them.
    pub(crate) fn keeping(&self, kept: &[bool]) -> Self {
        let inputs = chosen(0..self.inputs.len() as Reg, &self.needed_for(kept));
        self.part(&inputs, &chosen(self.outputs.iter().copied(), kept)).0
    }

    /// Runs the fused plan, which is made on the first run. With `consumes`, the caller is about to drop the inputs, so
    /// one that nothing else can reach may be overwritten.
    #[inline]
    pub(crate) fn run(&self, inputs: &[&Array], consumes: bool) -> Result<Arrays> {
        let mut results = Arrays::new();
        self.run_into(inputs, consumes, &mut results).map(|()| results)
    }

    /// [`run`](Self::run) into an empty list. Moving one that has just been written stalls the processor.
    #[inline]
    pub(crate) fn run_into(&self, inputs: &[&Array], consumes: bool, results: &mut Arrays) -> Result<()> {
        match self.plan() {
            Plan::Steps(steps) => steps.run(inputs, consumes, results),
            Plan::Code(code) => code.run(inputs, results),
        }
    }

    /// Whether its one result comes from a call that can add it to a sum, and all of it can be run again.
    pub(crate) fn can_add(&self) -> bool {
        self.statements.last().is_some_and(|last| last.call.can_add() && self.outputs == [last.first])
            && !self.statements.iter().any(|statement| statement.call.declaration.effects)
    }

    /// Adds the result of a block that [`can_add`](Self::can_add) to `sum`, and says whether it could.
    pub(crate) fn add_to(&self, inputs: &[&Array], sum: &mut Array) -> Result<bool> {
        let mut values: Vec<Array> = inputs.iter().copied().chain(&self.constants).cloned().collect();
        let Some((last, before)) = self.statements.split_last() else { return Ok(false) };
        fn operands<'a>(statement: &Statement, values: &'a [Array]) -> SmallVec<[&'a Array; 4]> {
            statement.inputs.iter().map(|&reg| &values[reg as usize]).collect()
        }
        for statement in before {
            let results = statement.call.run(&operands(statement, &values))?;
            values.extend(results);
        }
        last.call.add_to(&operands(last, &values), sum)
    }

    #[inline]
    fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| {
            let (lowered, read) = self.lowered();
            match !self.is_among_arrays && Code::suits(&lowered) {
                true => Plan::Code(Box::new(Code::new(&lowered, &read))),
                false => Plan::Steps(Steps::new(&lowered, &read, self.simplify)),
            }
        })
    }
}

/// What a block is made from knows of its registers.
pub(crate) trait Facts {
    fn register_count(&self) -> usize;
    fn meta(&self, reg: Reg) -> Option<&Abstract>;
    fn constant_in(&self, reg: Reg) -> Option<&Array>;
    fn simplifies(&self) -> bool;
}

impl Facts for Block {
    fn register_count(&self) -> usize {
        self.register_count()
    }

    fn meta(&self, reg: Reg) -> Option<&Abstract> {
        Some(self.abstract_of(reg))
    }

    fn constant_in(&self, reg: Reg) -> Option<&Array> {
        self.constants.get((reg as usize).checked_sub(self.inputs.len())?)
    }

    fn simplifies(&self) -> bool {
        self.simplify
    }
}

impl Statement {
    /// One step of a backward sweep for dead code: if this statement is needed, so are its inputs.
    pub(crate) fn keep_if_needed(&self, live: &mut [bool]) -> bool {
        let needed = self.call.declaration.effects || self.outputs().any(|reg| live[reg as usize]);
        self.inputs.iter().for_each(|&reg| live[reg as usize] |= needed);
        needed
    }
}
