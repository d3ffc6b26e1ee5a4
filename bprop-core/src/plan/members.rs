//! Turns the calls of a fused group into its members, and gives each value a slot in the table of tiles.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arithmetic::Operation;
use super::registers::RegMap;
use super::rows::{RowWork, summed_rows};
use super::sum::Sum;
use super::{Call, Reg};
use crate::primitive::{Bound, MAX_OPERANDS, TileLoop};
use crate::{Abstract, Shape};

pub(super) enum Duty {
    Map(Arc<dyn TileLoop>),
    /// Adds its one operand to the group's sum of this index. It has no result.
    Sum(usize),
    Rows(RowWork),
}

pub(super) struct Member {
    pub(super) work: Duty,
    /// The operands and then the results: registers in a draft, and later slots.
    pub(super) slots: [u32; MAX_OPERANDS],
    operands: u8,
    results: u8,
    /// What it is in machine code over the whole domain, and the bytes of an element in a register.
    pub(super) operation: Option<(Operation, usize)>,
}

impl Member {
    pub(super) fn inputs(&self) -> &[u32] {
        &self.slots[..self.operands.into()]
    }

    pub(super) fn outputs(&self) -> &[u32] {
        &self.slots[self.operands.into()..][..self.results.into()]
    }
}

/// A call with the registers that it reads, and the first that it writes.
pub(super) type Candidate<'a> = (&'a Call, &'a [Reg], Reg);

#[derive(Default)]
pub(super) struct Roster {
    pub(super) members: Vec<Member>,
    /// One more than the highest register.
    pub(super) values: Reg,
    pub(super) reads: Vec<(Reg, Abstract)>,
    pub(super) stored: Vec<(Reg, Abstract)>,
    pub(super) summed: Vec<(Reg, Sum)>,
    /// The elements of a row, if some members work by rows.
    pub(super) row: Option<usize>,
}

/// How a value lies in its tile.
const WHOLE: u32 = 0;
const BY_ROWS: u32 = 1;

impl Roster {
    pub(super) fn of(sources: &[Candidate<'_>], domain: &Shape, escapes: impl Fn(Reg) -> bool) -> Self {
        let all = sources.iter().flat_map(|&(call, operands, first)| {
            operands.iter().copied().chain([first + call.outputs.len() as Reg - 1])
        });
        let mut draft = Self { values: all.max().map_or(0, |last| last + 1), ..Self::default() };
        let [mut is_read, mut forms] = [(); 2].map(|()| RegMap::new(sources.len(), draft.values as usize));
        sources.iter().flat_map(|source| source.1).for_each(|&reg| _ = is_read.set(reg, Some(0)));
        let mut converted = FxHashMap::<Reg, Reg>::default();
        for &(call, operands, result) in sources {
            let output = &call.outputs[0];
            let (work, takes, gives) = match &call.bound {
                Bound::Map(tiles) if output.shape == domain => (Duty::Map(tiles.clone()), WHOLE, WHOLE),
                Bound::Map(tiles) => (Duty::Rows(RowWork::Map(tiles.clone())), BY_ROWS, BY_ROWS),
                Bound::Rows(tiles, _) => {
                    draft.row = domain.last().map(|&length| length.max(1));
                    (Duty::Map(tiles.clone()), WHOLE, WHOLE)
                }
                &Bound::Sum(_, divisor) if is_read.get(result).is_some() => {
                    draft.row = summed_rows(call).map(|rows| domain.size() / rows.size());
                    (Duty::Rows(RowWork::Sum(output.dtype, divisor)), WHOLE, BY_ROWS)
                }
                Bound::Sum(kept, divisor) => {
                    draft.summed.push((result, Sum::new(domain, kept, *divisor, output.clone())));
                    (Duty::Sum(draft.summed.len() - 1), WHOLE, WHOLE)
                }
                // The only view that joins a group broadcasts along its rows.
                _ => (Duty::Rows(RowWork::Spread(output.dtype)), BY_ROWS, WHOLE),
            };
            let mut slots = [result; MAX_OPERANDS];
            for ((slot, &reg), meta) in slots.iter_mut().zip(operands).zip(&call.inputs) {
                let form = forms.get(reg).unwrap_or_else(|| {
                    draft.reads.push((reg, meta.clone()));
                    forms.set(reg, Some(WHOLE));
                    WHOLE
                });
                let convert = if takes == WHOLE { RowWork::Spread } else { RowWork::Pick };
                let other_form = || draft.convert(reg, convert(meta.dtype));
                *slot = if form == takes { reg } else { *converted.entry(reg).or_insert_with(other_form) };
            }
            for ((slot, result), output) in slots[operands.len()..].iter_mut().zip(result..).zip(&call.outputs) {
                *slot = result;
                forms.set(result, Some(gives));
                if !matches!(work, Duty::Sum(_)) && escapes(result) {
                    draft.stored.push((result, output.clone()));
                }
            }
            let results = if matches!(work, Duty::Sum(_)) { 0 } else { call.outputs.len() as u8 };
            let operation = (sources.len() > 1 && matches!(work, Duty::Map(_))).then(|| call.operation()).flatten();
            draft.members.push(Member { work, slots, operands: operands.len() as u8, results, operation });
        }
        draft
    }

    fn convert(&mut self, value: Reg, work: RowWork) -> Reg {
        let mut slots = [self.values; MAX_OPERANDS];
        slots[0] = value;
        self.members.push(Member { work: Duty::Rows(work), slots, operands: 1, results: 1, operation: None });
        self.values += 1;
        slots[1]
    }
}

/// Replaces the members' registers by slots, of which the `fixed` values take the first. Returns the number of slots.
pub(super) fn assign_slots(members: &mut [Member], values: Reg, fixed: impl Iterator<Item = Reg>) -> u32 {
    let [mut last_read, mut slot_of] = [(); 2].map(|()| RegMap::new(members.len(), values as usize));
    for (at, member) in (0..).zip(&*members) {
        member.slots[..member.operands.into()].iter().for_each(|&reg| _ = last_read.set(reg, Some(at)));
    }
    let fixed = fixed.zip(0..).map(|(reg, slot)| slot_of.set(reg, Some(slot))).count() as u32;
    let (mut free, mut next) = (Vec::new(), fixed);
    for (at, member) in (0..).zip(members) {
        let (registers, count) = (member.slots, usize::from(member.operands));
        member.slots[..count].iter_mut().for_each(|reg| *reg = slot_of.at(*reg));
        // The results take their tiles before the operands give theirs up: a loop must not work in place.
        for result in &mut member.slots[count..][..member.results.into()] {
            let slot = slot_of.get(*result).unwrap_or_else(|| free.pop().unwrap_or_else(|| (next, next += 1).0));
            slot_of.set(std::mem::replace(result, slot), Some(slot));
        }
        let ended = registers[..count].iter().filter(|&&reg| last_read.at(reg) == at);
        free.extend(ended.filter_map(|&reg| slot_of.set(reg, None)).filter(|&slot| slot >= fixed));
    }
    next
}
