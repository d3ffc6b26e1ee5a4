//! A straight run of calls with known shapes.

use std::mem::replace;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::buckets::with_buckets;
use super::cheap::with_cheap_values_recomputed;
use super::products::merge_products;
use super::registers::RegMap;
use super::schedule::with_early_sums;
use super::steps::Plan;
use super::{Call, Emitter};
use crate::place::Caller;
use crate::primitive::Bound;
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
    plan: OnceLock<Plan>,
}

impl Block {
    /// Makes a block of statements in an emitter's registers, and says which of those are its inputs.
    pub(crate) fn new(emitter: &Emitter, mut statements: Vec<Statement>, outputs: &[Reg]) -> (Self, Vec<Reg>) {
        let mut names = RegMap::new(statements.len(), emitter.register_count());
        statements.iter().flat_map(Statement::outputs).for_each(|reg| _ = names.set(reg, Some(0)));
        let read = statements.iter().flat_map(|statement| &statement.inputs).chain(outputs);
        let (constants, inputs): (Vec<Reg>, Vec<Reg>) = read
            .copied()
            .filter(|&reg| names.set(reg, Some(0)).is_none())
            .partition(|&reg| emitter.constant_in(reg).is_some());
        let defined = statements.iter().flat_map(Statement::outputs);
        inputs
            .iter()
            .chain(&constants)
            .copied()
            .chain(defined)
            .zip(0..)
            .for_each(|(reg, name)| _ = names.set(reg, Some(name)));
        for statement in &mut statements {
            statement.inputs.iter_mut().for_each(|reg| *reg = names.at(*reg));
            statement.first = if statement.call.outputs.is_empty() { 0 } else { names.at(statement.first) };
        }
        let block = Self {
            inputs: inputs.iter().filter_map(|&reg| emitter.meta(reg).cloned()).collect(),
            constants: constants.iter().filter_map(|&reg| emitter.constant_in(reg).cloned()).collect(),
            statements,
            outputs: outputs.iter().map(|&reg| names.at(reg)).collect(),
            simplify: emitter.simplifies(),
            plan: OnceLock::new(),
        };
        (block, inputs)
    }

    pub(crate) fn register_count(&self) -> usize {
        let results: usize = self.statements.iter().map(|statement| statement.call.outputs.len()).sum();
        self.inputs.len() + self.constants.len() + results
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
        fn chosen<T: Clone>(all: &[T], mask: &[bool]) -> Vec<T> {
            all.iter().zip(mask).filter(|(_, is_chosen)| **is_chosen).map(|(item, _)| item.clone()).collect()
        }
        let mut live = self.needed_for(kept);
        let mut statements: Vec<_> =
            self.statements.iter().filter(|one| one.keep_if_needed(&mut live)).cloned().collect();
        statements.iter().flat_map(Statement::outputs).for_each(|reg| live[reg as usize] = true);
        let names: Vec<Reg> =
            live.iter().scan(0, |next, &is_live| Some(replace(next, *next + Reg::from(is_live)))).collect();
        for statement in &mut statements {
            statement.inputs.iter_mut().for_each(|reg| *reg = names[*reg as usize]);
            statement.first = names.get(statement.first as usize).copied().unwrap_or_default();
        }
        Self {
            inputs: chosen(&self.inputs, &live),
            constants: chosen(&self.constants, &live[self.inputs.len()..]),
            statements,
            outputs: chosen(&self.outputs, kept).into_iter().map(|reg| names[reg as usize]).collect(),
            simplify: self.simplify,
            plan: OnceLock::new(),
        }
    }

    /// Runs the fused plan, which is made on the first run. With `consumes`, the caller is about to drop the inputs, so
    /// one that nothing else can reach may be overwritten.
    #[inline]
    pub(crate) fn run(&self, inputs: &[&Array], consumes: bool) -> Result<Arrays> {
        self.plan().run(inputs, consumes)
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

    pub(crate) fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| {
            let (lowered, read) = self.lowered();
            Plan::new(&lowered, &read, self.simplify)
        })
    }

    /// The statements that the plan is made of, and where each of their inputs stands among this block's.
    pub(super) fn lowered(&self) -> (Self, Vec<Reg>) {
        let mut emitter = Emitter::new(self.simplify);
        let inputs: Vec<Reg> = self.inputs.iter().map(|meta| emitter.unknown(Some(meta.clone()))).collect();
        let mut statements = Vec::new();
        let mut outputs = self.lower(&mut emitter, &inputs, None, &mut statements);
        statements = without_dead_code(&emitter, statements, &outputs);
        if self.simplify {
            statements = merge_products(&mut emitter, statements, &outputs);
            statements = with_early_sums(&emitter, without_dead_code(&emitter, statements, &outputs));
            statements = with_cheap_values_recomputed(&mut emitter, statements);
            statements = without_dead_code(&emitter, statements, &outputs);
            statements = with_buckets(&mut emitter, statements, &mut outputs);
        }
        Self::new(&emitter, statements, &outputs)
    }

    /// Emits the statements with what matters only to derivatives gone: compositions are opened, aliases dropped.
    fn lower(
        &self,
        emitter: &mut Emitter,
        inputs: &[Reg],
        outer: Option<Origin>,
        into: &mut Vec<Statement>,
    ) -> Vec<Reg> {
        let mut regs = inputs.to_vec();
        regs.extend(self.constants.iter().map(|constant| emitter.constant(constant.clone())));
        for Statement { call, inputs, origin, .. } in &self.statements {
            let inputs: Regs = inputs.iter().map(|&reg| regs[reg as usize]).collect();
            let origin = outer.unwrap_or(*origin);
            match call.composition.as_ref().and_then(|whole| Some((whole, whole.block.as_ref()?))) {
                Some((composition, block)) => {
                    let origin = Origin { composite: origin.composite.or(Some(call.declaration.name)), ..origin };
                    let read: Regs = composition.reads.iter().map(|&position| inputs[position]).collect();
                    let mut leaves = block.lower(emitter, &read, Some(origin), into).into_iter();
                    regs.extend(composition.zeros.iter().filter_map(|zeros| match zeros {
                        Some(zeros) => Some(emitter.constant(zeros.clone())),
                        None => leaves.next(),
                    }));
                }
                None if matches!(call.bound, Bound::Alias) => regs.push(inputs[0]),
                None => regs.extend(emitter.emit(call, inputs, origin, |statement| into.push(statement))),
            }
        }
        self.outputs.iter().map(|&reg| regs[reg as usize]).collect()
    }
}

fn without_dead_code(emitter: &Emitter, statements: Vec<Statement>, outputs: &[Reg]) -> Vec<Statement> {
    let mut live = vec![false; emitter.register_count()];
    outputs.iter().for_each(|&reg| live[reg as usize] = true);
    let mut kept: Vec<_> =
        statements.into_iter().rev().filter(|statement| statement.keep_if_needed(&mut live)).collect();
    kept.reverse();
    kept
}

impl Statement {
    /// One step of a backward sweep for dead code: if this statement is needed, so are its inputs.
    pub(crate) fn keep_if_needed(&self, live: &mut [bool]) -> bool {
        let needed = self.call.declaration.effects || self.outputs().any(|reg| live[reg as usize]);
        self.inputs.iter().for_each(|&reg| live[reg as usize] |= needed);
        needed
    }
}
