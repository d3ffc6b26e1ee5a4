//! Divides a block's statements between the frame and arrays.

use std::sync::Arc;

use super::{SMALL, is_small};
use crate::plan::routes::{Router, Routes};
use crate::plan::schedule::domain;
use crate::plan::{Block, Statement};
use crate::primitive::Bound;

pub(super) enum Unit<'a> {
    /// A call that runs in the frame, with its routes if it is a kernel.
    Small(&'a Statement, Option<Arc<Routes>>),
    Flow(&'a Statement),
    /// Calls that run together, on arrays.
    Arrays(Vec<&'a Statement>),
}

impl Router {
    /// The statements that the `live` registers need, in an order in which they can run.
    pub(super) fn units<'a>(&mut self, block: &'a Block, live: &[bool]) -> Vec<Unit<'a>> {
        let (mut units, mut open) = (Vec::new(), Vec::new());
        // The open calls have this number, and `is_fused` says whether any of them loops over a large value.
        let (mut run, mut made_in, mut is_fused) = (1, vec![0; live.len()], false);
        for statement in block.statements.iter().filter(|statement| statement.is_needed(live)) {
            let waits = statement.inputs.iter().any(|&reg| made_in[reg as usize] == run);
            let unit = match statement.call.flow {
                Some(_) => Some(Unit::Flow(statement)),
                // A mean along rows is small, but must not cut the group that goes on with it.
                None if waits && is_fused => None,
                None => self.in_frame(block, statement),
            };
            let Some(unit) = unit else {
                statement.outputs().for_each(|reg| made_in[reg as usize] = run);
                is_fused |= is_large_loop(block, statement);
                open.push(statement);
                continue;
            };
            if (waits || matches!(unit, Unit::Flow(_))) && !open.is_empty() {
                units.push(Unit::Arrays(std::mem::take(&mut open)));
                (run, is_fused) = (run + 1, false);
            }
            units.push(unit);
        }
        units.extend((!open.is_empty()).then_some(Unit::Arrays(open)));
        units
    }

    fn in_frame<'a>(&mut self, block: &Block, statement: &'a Statement) -> Option<Unit<'a>> {
        let call = &statement.call;
        if call.declaration.effects || !call.inputs.iter().chain(&call.outputs).all(is_small) {
            return None;
        }
        match &call.bound {
            Bound::Map(_) | Bound::Rows(..) | Bound::Sum(..) | Bound::Broadcast(_) | Bound::Fence | Bound::Alias => {
                Some(Unit::Small(statement, None))
            }
            Bound::View(_, views) => (!views.is_empty()).then_some(Unit::Small(statement, None)),
            Bound::Kernel(_) => self.routes(block, statement, SMALL).map(|routes| Unit::Small(statement, Some(routes))),
            Bound::Composition => None,
        }
    }
}

fn is_large_loop(block: &Block, Statement { call, inputs, .. }: &Statement) -> bool {
    let adds_in_place = |&reg: &_| block.maker(reg).is_some_and(|maker| maker.call.adds_sparsely());
    domain(call).is_some() && !(call.is_plain_sum() && inputs.iter().any(adds_in_place))
}
