//! Turns what the specialiser emitted into a function: drops dead code, cuts blocks and frees registers early.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::program::{Action, Instruction, Packed, Procedure};
use crate::engine::flow::merge_extensions;
use crate::ir::{Kind, Type};
use crate::plan::{Block, Emitter, Facts, Reg, Statement};
use crate::util::{CollectCold, sort_by_key};

pub(super) enum Emitted {
    Statement(Statement),
    Instruction(Box<Instruction>),
}

/// Calls stay whether or not their results are used: they may have effects.
fn must_run(action: &Action) -> bool {
    match action {
        Action::Dynamic(Kind::Primitive(site)) => site.op.as_ref().declaration().effects,
        Action::Call { .. } | Action::Dynamic(Kind::Call | Kind::Depend) => true,
        _ => false,
    }
}

enum Piece {
    Straight(Vec<Statement>),
    Other(Instruction),
}

pub(super) fn lay_out(
    name: Arc<str>,
    emitter: &Emitter,
    params: &[Reg],
    emitted: Vec<Emitted>,
    mut result: Packed,
) -> Procedure {
    let emitted = with_flows_merged(emitter, emitted, &mut result);
    let pieces = cut(emitter, without_dead_code(emitter, emitted, &result));
    let mut instructions = match <[Piece; 1]>::try_from(pieces) {
        // The block then gives the results themselves, and can run without the machine.
        Ok([Piece::Straight(statements)]) if result.leaves.iter().all(|&reg| emitter.meta(reg).is_some()) => {
            let mut run = run_block(emitter, statements, result.leaves.clone());
            result.leaves = (emitter.register_count() as Reg..).take(result.leaves.len()).collect_cold();
            run.result.leaves = result.leaves.clone();
            vec![run]
        }
        Ok(piece) => instructions_of(emitter, piece.into(), &result),
        Err(pieces) => instructions_of(emitter, pieces, &result),
    };

    let mut names = FxHashMap::<Reg, Reg>::default();
    let mut rename = |reg: &mut Reg| {
        let (next, old) = (names.len() as Reg, *reg);
        *reg = *names.entry(old).or_insert(next);
    };
    result.leaves.iter_mut().for_each(&mut rename);
    let mut seen = result.leaves.iter().max().map_or(0, |&last| last + 1);
    for instruction in instructions.iter_mut().rev() {
        let packs = instruction.operands.iter_mut().chain([&mut instruction.result]);
        for reg in packs.flat_map(|pack| &mut pack.leaves) {
            rename(reg);
            // Names are given backwards, so a new one marks the last mention.
            if *reg == seen {
                instruction.released.push(*reg);
                seen += 1;
            }
        }
    }
    let mut constants: Vec<_> =
        names.iter().filter_map(|(&old, &new)| Some((new, emitter.constant_in(old)?.clone()))).collect_cold();
    sort_by_key(&mut constants, |constant| constant.0);
    let params = params.iter().map(|reg| names.get(reg).copied()).collect_cold();
    Procedure { name, registers: names.len(), params, constants, instructions, result, is_checkpoint: false }
}

fn with_flows_merged(emitter: &Emitter, mut emitted: Vec<Emitted>, result: &mut Packed) -> Vec<Emitted> {
    let flow = |(at, item): (usize, &Emitted)| match item {
        Emitted::Statement(statement) if statement.call.flow.is_some() => Some((at, Some(statement.clone()))),
        _ => None,
    };
    let (places, mut flows): (Vec<usize>, Vec<_>) = emitted.iter().enumerate().filter_map(flow).unzip();
    let Some(names) = merge_extensions(emitter, &mut flows) else { return emitted };
    let mut is_kept = vec![true; emitted.len()];
    for (at, flow) in places.into_iter().zip(flows) {
        is_kept[at] = flow.map(|flow| emitted[at] = Emitted::Statement(flow)).is_some();
    }
    let rename = |regs: &mut [Reg]| regs.iter_mut().for_each(|reg| *reg = names[*reg as usize]);
    rename(&mut result.leaves);
    for item in &mut emitted {
        match item {
            Emitted::Statement(statement) => rename(&mut statement.inputs),
            Emitted::Instruction(instruction) => {
                instruction.operands.iter_mut().for_each(|one| rename(&mut one.leaves))
            }
        }
    }
    crate::util::chosen(emitted, &is_kept)
}

fn without_dead_code(emitter: &Emitter, emitted: Vec<Emitted>, result: &Packed) -> impl Iterator<Item = Emitted> {
    let mut live = vec![false; emitter.register_count()];
    result.leaves.iter().for_each(|&reg| live[reg as usize] = true);
    let is_needed = |emitted: &Emitted| match emitted {
        Emitted::Statement(statement) => statement.keep_if_needed(&mut live),
        Emitted::Instruction(instruction) => {
            let needed =
                must_run(&instruction.action) || instruction.result.leaves.iter().any(|&reg| live[reg as usize]);
            instruction.reads().for_each(|reg| live[reg as usize] |= needed);
            needed
        }
    };
    emitted.into_iter().rev().filter(is_needed).collect_cold::<Vec<_>>().into_iter().rev()
}

/// An instruction without effects that does not need the open run moves ahead of it, and so does not cut it.
fn cut(emitter: &Emitter, emitted: impl Iterator<Item = Emitted>) -> Vec<Piece> {
    let (mut pieces, mut open) = (Vec::new(), Vec::new());
    let (mut run, mut defined_in) = (1, vec![0; emitter.register_count()]);
    for item in emitted {
        match item {
            Emitted::Statement(statement) => {
                statement.outputs().for_each(|reg| defined_in[reg as usize] = run);
                open.push(statement);
            }
            Emitted::Instruction(instruction) => {
                let cuts =
                    must_run(&instruction.action) || instruction.reads().any(|reg| defined_in[reg as usize] == run);
                if cuts && !open.is_empty() {
                    pieces.push(Piece::Straight(std::mem::take(&mut open)));
                    run += 1;
                }
                pieces.push(Piece::Other(*instruction));
            }
        }
    }
    if pieces.is_empty() || !open.is_empty() {
        pieces.push(Piece::Straight(open));
    }
    pieces
}

fn instructions_of(emitter: &Emitter, pieces: Vec<Piece>, result: &Packed) -> Vec<Instruction> {
    let mut read_later = vec![false; emitter.register_count()];
    result.leaves.iter().for_each(|&reg| read_later[reg as usize] = true);
    let lower = |piece| {
        let instruction = match piece {
            Piece::Other(instruction) => instruction,
            Piece::Straight(statements) => {
                let outputs = statements
                    .iter()
                    .flat_map(Statement::outputs)
                    .filter(|&reg| read_later[reg as usize])
                    .collect_cold();
                run_block(emitter, statements, outputs)
            }
        };
        instruction.reads().for_each(|reg| read_later[reg as usize] = true);
        instruction
    };
    let mut instructions: Vec<_> = pieces.into_iter().rev().map(lower).collect_cold();
    instructions.reverse();
    instructions
}

fn run_block(emitter: &Emitter, statements: Vec<Statement>, outputs: Vec<Reg>) -> Instruction {
    let (block, inputs) = Block::new(emitter, statements, &outputs);
    let [operand, result] = [inputs, outputs].map(|leaves| Packed { ty: Type::Any, leaves });
    Instruction { action: Action::Run(Arc::new(block)), operands: vec![operand], result, released: Vec::new() }
}
