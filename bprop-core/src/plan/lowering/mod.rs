//! Rewrites a block into the statements that its plan runs. What matters only to derivatives goes: compositions are
//! opened, and aliases dropped.

mod absence;
mod flows;
mod in_place;
mod packing;
mod routed;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::buckets::with_buckets;
use super::cheap::with_cheap_values_recomputed;
use super::products::merge_products;
use super::schedule::with_early_sums;
use super::{Block, Call, Emitter, Facts, Origin, Reg, Regs, Statement};
use crate::primitive::Bound;
use crate::util::CollectCold;
use absence::Absence;
use in_place::with_sums_in_place;
use routed::read_through_routes;

struct Lowering {
    emitter: Emitter,
    /// Those of the body that is being lowered.
    statements: Vec<Statement>,
    /// There is none until a loop or a branch is met.
    absence: Option<Absence>,
    /// The parts of stored values that are at hand since the last kernel, by the body, the value and the position.
    unpacked: FxHashMap<(u64, Reg, usize), Reg>,
}

impl Block {
    /// The statements that the plan is made of, and where each of their inputs stands among this block's.
    pub(super) fn lowered(&self) -> (Self, Vec<Reg>) {
        let mut lowering = Lowering {
            emitter: Emitter::new(self.simplify),
            statements: Vec::new(),
            absence: None,
            unpacked: FxHashMap::default(),
        };
        let inputs = lowering.emitter.unknowns(&self.inputs);
        let outputs = lowering.block(self, &inputs, None);
        let mut outputs: Vec<Reg> = outputs.into_iter().map(|reg| lowering.revealed(reg)).collect_cold();
        let Lowering { mut emitter, mut statements, .. } = lowering;
        statements = without_dead_code(&emitter, statements, &outputs);
        // Register code makes blocks of what lies between its loops and branches, and those come here again.
        if self.simplify && statements.iter().all(|statement| statement.call.flow.is_none()) {
            statements = merge_products(&mut emitter, statements, &outputs);
            statements = with_sums_in_place(&emitter, without_dead_code(&emitter, statements, &outputs), &outputs);
            statements = with_early_sums(&emitter, without_dead_code(&emitter, statements, &outputs));
            read_through_routes(&emitter, &mut statements, &outputs);
            statements = with_cheap_values_recomputed(&mut emitter, statements);
            statements = without_dead_code(&emitter, statements, &outputs);
            statements = with_buckets(&mut emitter, statements, &mut outputs);
        }
        Self::new(&emitter, statements, &outputs)
    }
}

impl Lowering {
    fn block(&mut self, block: &Block, inputs: &[Reg], outer: Option<Origin>) -> Vec<Reg> {
        let mut regs = inputs.to_vec();
        regs.extend(block.constants.iter().map(|constant| self.emitter.constant(constant.clone())));
        for Statement { call, inputs, origin, .. } in &block.statements {
            let inputs: Regs = inputs.iter().map(|&reg| regs[reg as usize]).collect_cold();
            let origin = outer.unwrap_or(*origin);
            if let Some((composition, block)) =
                call.composition.as_ref().and_then(|whole| Some((whole, whole.block.as_ref()?)))
            {
                let origin = Origin { composite: origin.composite.or(Some(call.declaration.name)), ..origin };
                let read: Regs = composition.reads.iter().map(|&position| inputs[position]).collect_cold();
                let mut leaves = self.block(block, &read, Some(origin)).into_iter();
                regs.extend(composition.zeros.iter().filter_map(|zeros| match zeros {
                    Some(zeros) => Some(self.emitter.constant(zeros.clone())),
                    None => leaves.next(),
                }));
            } else if let Some(flow) = &call.flow {
                self.absence.get_or_insert_with(|| Absence::new(call));
                self.unpacked.clear();
                regs.extend(self.flow(call, flow, &inputs, origin));
            } else if let Bound::Alias = call.bound {
                regs.push(inputs[0]);
            } else {
                regs.extend(self.emit_unless_unpacked(call, inputs, origin));
            }
        }
        block.outputs.iter().map(|&reg| regs[reg as usize]).collect_cold()
    }

    fn emit(&mut self, call: &Arc<Call>, inputs: Regs, origin: Origin) -> Regs {
        self.emitter.emit(call, inputs, origin, |statement| self.statements.push(statement))
    }
}

fn without_dead_code(emitter: &Emitter, statements: Vec<Statement>, outputs: &[Reg]) -> Vec<Statement> {
    let mut live = vec![false; emitter.register_count()];
    outputs.iter().for_each(|&reg| live[reg as usize] = true);
    let mut kept: Vec<_> =
        statements.into_iter().rev().filter(|statement| statement.keep_if_needed(&mut live)).collect_cold();
    kept.reverse();
    kept
}
