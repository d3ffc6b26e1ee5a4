//! Computes a cheap value again in a later fused group, where that spares storing it and reading it back.

use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::{can_wait, domain};
use super::{Emitter, Reg, Statement};
use crate::Abstract;
use crate::util::{CollectCold, sort_by_key};

/// The bytes from which moving a value costs more than one more loop over it.
const LARGE: usize = 128 << 10;

fn is_cheap_and_large(Statement { call, .. }: &Statement) -> bool {
    call.is_cheap() && call.outputs[0].bytes() >= LARGE
}

/// The statements with copies of cheap ones added. An original that nothing reads any more is left as dead code.
pub(super) fn with_cheap_values_recomputed(emitter: &mut Emitter, statements: Vec<Statement>) -> Vec<Statement> {
    if !statements.iter().any(is_cheap_and_large) {
        return statements;
    }
    let (mut earlier, mut rewritten) = (FxHashMap::<Reg, &Statement>::default(), Vec::new());
    for stretch in statements.split_inclusive(|statement| !can_wait(&statement.call)) {
        let mut chosen = worth_recomputing(stretch, &earlier);
        for original in stretch {
            let mut statement = original.clone();
            for input in statement.inputs.iter_mut().filter(|_| domain(&original.call).is_some()) {
                let Some(copy) = chosen.get_mut(input) else { continue };
                *input = *copy.get_or_insert_with(|| {
                    let maker = earlier[input];
                    let first = emitter.unknown(Some(maker.call.outputs[0].clone()));
                    rewritten.push(Statement { first, ..maker.clone() });
                    first
                });
            }
            rewritten.push(statement);
        }
        earlier.extend(stretch.iter().filter(|one| is_cheap_and_large(one)).map(|maker| (maker.first, maker)));
    }
    rewritten
}

/// The earlier values that follow from what the groups of this stretch read anyway, or from broadcast values.
fn worth_recomputing(stretch: &[Statement], earlier: &FxHashMap<Reg, &Statement>) -> FxHashMap<Reg, Option<Reg>> {
    let fused = stretch.iter().filter(|statement| domain(&statement.call).is_some());
    let read: FxHashSet<Reg> = fused.flat_map(|statement| statement.inputs.iter().copied()).collect_cold();
    let mut candidates: Vec<&Statement> = read.iter().filter_map(|reg| earlier.get(reg).copied()).collect_cold();
    sort_by_key(&mut candidates, |maker| maker.first);
    let mut chosen = FxHashMap::default();
    for Statement { call, inputs, first, .. } in candidates {
        let is_at_hand = |(reg, meta): (&Reg, &Abstract)| {
            meta.size() < call.outputs[0].size() || (read.contains(reg) && !chosen.contains_key(reg))
        };
        if inputs.iter().zip(&call.inputs).all(is_at_hand) {
            chosen.insert(*first, None);
        }
    }
    chosen
}
