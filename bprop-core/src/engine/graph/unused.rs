//! Drops the work for results that no caller of a function reads, such as the stacked outputs of most scans.

use std::sync::Arc;

use super::program::{Action, Procedure};
use crate::plan::Reg;
use crate::util::CollectCold;

/// The registers of such results are never written.
pub(super) fn drop_unused_results(functions: &mut [Procedure]) {
    if functions.len() == 1 {
        return;
    }
    let mut used: Vec<Vec<bool>> = functions.iter().map(|one| vec![false; one.result.leaves.len()]).collect_cold();
    used[0].fill(true);
    let live = loop {
        let before = used.clone();
        let live: Vec<_> = (0..functions.len()).map(|index| live_registers(functions, index, &mut used)).collect_cold();
        if used == before {
            break live;
        }
    };
    for (function, live) in functions.iter_mut().zip(live) {
        for instruction in &mut function.instructions {
            let kept = among(&live, &instruction.result.leaves);
            let (Action::Run(block), true) = (&mut instruction.action, kept.contains(&false)) else { continue };
            let mut needed = block.needed_for(&kept).into_iter();
            instruction.operands[0].leaves.retain(|_| needed.next() == Some(true));
            instruction.result.leaves.retain(|&reg| live[reg as usize]);
            *block = Arc::new(block.keeping(&kept));
        }
    }
}

fn among(live: &[bool], registers: &[Reg]) -> Vec<bool> {
    registers.iter().map(|&reg| live[reg as usize]).collect_cold()
}

/// Also marks what the function uses of the results of those that it calls.
fn live_registers(functions: &[Procedure], index: usize, used: &mut [Vec<bool>]) -> Vec<bool> {
    let function = &functions[index];
    let mut live = vec![false; function.registers];
    function.result.leaves.iter().zip(&used[index]).for_each(|(&reg, is_used)| live[reg as usize] |= is_used);
    for instruction in function.instructions.iter().rev() {
        let kept = among(&live, &instruction.result.leaves);
        if let Action::Run(block) = &instruction.action {
            instruction.reads().zip(block.needed_for(&kept)).for_each(|(reg, needed)| live[reg as usize] |= needed);
            continue;
        }
        instruction.reads().for_each(|reg| live[reg as usize] = true);
        for &target in if let Action::Call { targets, .. } = &instruction.action { &targets[..] } else { &[] } {
            match functions[target].result.ty == instruction.result.ty {
                true => used[target].iter_mut().zip(&kept).for_each(|(is_used, kept)| *is_used |= kept),
                false => used[target].fill(true),
            }
        }
    }
    live
}
