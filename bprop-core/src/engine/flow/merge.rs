//! Runs a flow that extends an earlier one in that one's place.

use rustc_hash::FxHashMap;

use crate::plan::{Emitter, Facts, Reg, Regs, Statement};
use crate::util::CollectCold;

/// Takes out each flow that a later one extends, and moves that one up if its inputs are there by then.
///
/// Returns the register that stands for each one, or nothing if none has changed.
pub(crate) fn merge_extensions(emitter: &Emitter, statements: &mut [Option<Statement>]) -> Option<Vec<Reg>> {
    let is_extension =
        |one: &Option<Statement>| one.iter().flat_map(|one| &one.call.flow).any(|flow| flow.extends.is_some());
    statements.iter().any(is_extension).then_some(())?;
    let mut names: Vec<Reg> = (0..emitter.register_count() as Reg).collect_cold();
    // Where each flow stands with these inputs, and the first register that is not defined there.
    let mut places = FxHashMap::<(u64, Regs), (usize, Reg)>::default();
    for at in 0..statements.len() {
        let Some((flow, mut statement)) =
            statements[at].as_ref().and_then(|one| Some((one.call.flow.clone()?, one.clone())))
        else {
            continue;
        };
        statement.inputs.iter_mut().for_each(|reg| *reg = renamed(&names, *reg));
        let mut place = (at, statement.first);
        if let Some(extension) = &flow.extends
            && let key = (extension.of, extension.inputs.iter().map(|&input| statement.inputs[input]).collect_cold())
            && let Some(&(earlier, end)) = places.get(&key)
            && statements[at]
                .iter()
                .flat_map(|one| &one.inputs)
                .all(|&reg| reg < end || emitter.constant_in(reg).is_some())
            && let Some(replaced) = statements[earlier].replace(statement.clone())
        {
            replaced
                .outputs()
                .zip(&extension.outputs)
                .for_each(|(reg, &output)| names[reg as usize] = statement.first + output as Reg);
            places.remove(&key);
            (statements[at], place) = (None, (earlier, end));
        }
        places.insert((flow.id, statement.inputs), place);
    }
    Some((0..names.len() as Reg).map(|reg| renamed(&names, reg)).collect_cold())
}

fn renamed(names: &[Reg], mut reg: Reg) -> Reg {
    while names[reg as usize] != reg {
        reg = names[reg as usize];
    }
    reg
}
