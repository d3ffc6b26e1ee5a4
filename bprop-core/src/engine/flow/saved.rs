//! Chooses which values of a body's forward pass are saved for its backward pass, and which are computed again.

use crate::plan::{Block, Call, Facts, Reg, Statement};
use crate::primitive::Bound;
use crate::util::CollectCold;
use crate::value::Layout;

/// What it takes for the backward pass to have a value, in rising order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// It is the same for all trips, so it is computed once.
    Invariant,
    /// It is an input that the backward pass has too, or a view of such.
    AtHand,
    Forward,
    /// It depends on a dout.
    Backward,
}

/// What a call or a copy costs besides its bytes.
const OVERHEAD: usize = 64;
/// How much dearer a byte is to store and load than to compute.
const SAVING: usize = 6;

fn is_free(call: &Call) -> bool {
    matches!(call.bound, Bound::Alias | Bound::View(..) | Bound::Broadcast(_))
}

/// Sums, products, and kernels that are linear in all but constant indices, as those that move elements are.
fn is_cheap(both: &Block, Statement { call, inputs, .. }: &Statement) -> bool {
    let is_index = |at: usize| !call.inputs[at].dtype.has_gradient() && both.constant_in(inputs[at]).is_some();
    call.is_cheap()
        || call.op.as_ref().linear_sets().any(|set| (0..inputs.len()).all(|at| set.contains(&at) || is_index(at)))
}

/// The registers to save so that `wanted` can be computed. `access` has an entry for each input of `both` passes.
pub(super) fn saved(both: &Block, mut access: Vec<Access>, wanted: &[Reg]) -> Vec<Reg> {
    access.extend(both.constants.iter().map(|_| Access::Invariant));
    for Statement { call, inputs, .. } in &both.statements {
        let own = match inputs.iter().map(|&reg| access[reg as usize]).max().unwrap_or(Access::Invariant) {
            Access::AtHand if !is_free(call) => Access::Forward,
            other => other,
        };
        access.extend(call.outputs.iter().map(|_| own));
    }
    let choice = |repeats_cheap_calls: bool| {
        let (mut live, mut cost) = (both.mask(wanted), 0usize);
        for statement @ Statement { call, inputs, .. } in both.statements.iter().rev() {
            let needed =
                || statement.outputs().zip(&call.outputs).filter(|(reg, _)| live[*reg as usize]).map(|one| one.1);
            let bytes: usize = needed().map(|meta| meta.bytes()).sum();
            if needed().next().is_none() {
                continue;
            }
            if access[statement.first as usize] == Access::Forward {
                // There is no stack of stacks.
                let is_repeated = needed().any(|meta| meta.layout == Layout::Stack)
                    || is_free(call) && call.inputs[0].bytes() <= bytes
                    || repeats_cheap_calls && is_cheap(both, statement);
                if !is_repeated {
                    continue;
                }
                cost += if is_free(call) { 0 } else { OVERHEAD + bytes };
            }
            statement.outputs().for_each(|reg| live[reg as usize] = false);
            inputs.iter().for_each(|&reg| live[reg as usize] = true);
        }
        let is_saved = |&reg: &Reg| live[reg as usize] && access[reg as usize] == Access::Forward;
        let saved: Vec<Reg> = (0..live.len() as Reg).filter(is_saved).collect_cold();
        (saved.iter().fold(cost, |cost, &reg| cost + OVERHEAD + SAVING * both.abstract_of(reg).bytes()), saved)
    };
    let (plain, lean) = (choice(false), choice(true));
    if lean.0 < plain.0 { lean.1 } else { plain.1 }
}
