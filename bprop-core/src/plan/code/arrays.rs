//! What register code does with arrays: it takes small ones apart and makes them, and leaves the rest to plans.

use smallvec::SmallVec;

use super::State;
use super::compiler::{Compiler, Value};
use super::frame::Cells;
use crate::plan::steps::Holder;
use crate::plan::{Block, Reg, Statement};
use crate::value::Array;
use crate::{Abstract, Result};

/// Like `copy_nonoverlapping`, without a call for a single number.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            8 => to.copy_from_nonoverlapping(from, 8),
            16 => to.copy_from_nonoverlapping(from, 16),
            4 => to.copy_from_nonoverlapping(from, 4),
            1 => to.write(from.read()),
            _ => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

/// # Safety
/// The elements of a dense `meta` lie at `from`.
#[inline]
pub(super) unsafe fn boxed(from: *const u8, meta: &Abstract) -> Result<Array> {
    let array = Array::unfilled(meta)?;
    // SAFETY: the caller's promise, and the array is fresh.
    unsafe { copy_bytes(from, array.data(), meta.bytes()) };
    Ok(array)
}

/// An array that a word reads. It leaves its slot if it is `taken`.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) holder: Holder,
    pub(super) is_taken: bool,
}

impl State<'_> {
    pub(super) fn operand(&mut self, Operand { holder, is_taken }: Operand) -> Array {
        let taken =
            if let (Holder::Slot(slot), true) = (holder, is_taken) { self.slots[slot as usize].take() } else { None };
        taken.unwrap_or_else(|| self.array(holder).clone())
    }
}

impl Compiler {
    /// The elements of a small value.
    pub(super) fn cells(&mut self, value: &mut Value, meta: &Abstract) -> Cells {
        if let Some(cells) = &value.cells {
            return cells.clone();
        }
        let (holder, bytes, width) =
            (value.holder.expect("a live value is somewhere"), meta.bytes(), meta.dtype.size());
        if let Holder::Constant(index) = holder {
            let mut elements = vec![0u64; bytes.div_ceil(8)];
            // SAFETY: the constant is dense, and the vector has room for it.
            unsafe { self.constants[index as usize].copy_to(elements.as_mut_ptr().cast()) };
            let elements = elements.into_iter().flat_map(u64::to_ne_bytes).take(bytes).collect();
            return value.cells.insert(self.constant(elements, width)).clone();
        }
        let cells = self.frame.fresh(meta.size(), width, false);
        if let Some(to) = cells.first().map(|first| first.at) {
            self.words.push(move |frame, state| {
                // SAFETY: the array was checked or made to be like `meta`, and the place is trusted.
                unsafe {
                    match state.array(holder) {
                        array if array.is_contiguous() => copy_bytes(array.data(), frame.at(to), bytes),
                        array => array.copy_to(frame.at(to)),
                    }
                }
                Ok(())
            });
        }
        value.cells.insert(cells).clone()
    }

    /// A value as an array.
    pub(super) fn holder(&mut self, value: &mut Value, meta: &Abstract) -> Holder {
        if let Some(holder) = value.holder {
            return holder;
        }
        let (from, slot, meta) = (self.in_a_row(value, meta), self.slot(), meta.clone());
        self.words.push(move |frame, state| {
            // SAFETY: the place is trusted.
            state.slots[slot as usize] = Some(unsafe { boxed(frame.at(from), &meta)? });
            Ok(())
        });
        *value.holder.insert(Holder::Slot(slot))
    }

    pub(super) fn release(&mut self, holders: Vec<Holder>) {
        let slots: Vec<u32> = holders.into_iter().filter_map(Holder::slot).collect();
        if !slots.is_empty() {
            self.words
                .push(move |_, state| (Ok(()), slots.iter().for_each(|&slot| state.slots[slot as usize] = None)).0);
        }
    }

    pub(super) fn on_arrays(
        &mut self,
        block: &Block,
        statements: &[&Statement],
        ends: &dyn Fn(Reg) -> bool,
        values: &mut [Value],
    ) {
        let written: Vec<Reg> = statements.iter().flat_map(|one| one.outputs()).filter(|&reg| !ends(reg)).collect();
        let (mut part, read) = Block::taking(block, &[], statements.iter().copied().cloned().collect(), &written);
        part.is_among_arrays = true;
        let operand = |(&reg, meta): (&Reg, &Abstract)| {
            let value = &mut values[reg as usize];
            let operand = Operand { holder: self.holder(value, meta), is_taken: value.is_owned && ends(reg) };
            value.is_owned &= !operand.is_taken;
            operand
        };
        let operands: Vec<Operand> = read.iter().zip(&part.inputs).map(operand).collect();
        let slots: Vec<u32> = written.iter().map(|_| self.slot()).collect();
        written.iter().zip(&slots).for_each(|(&reg, &slot)| values[reg as usize] = Value::held(Holder::Slot(slot)));
        self.words.push(move |_, state| {
            let inputs: SmallVec<[Array; 8]> = operands.iter().map(|&operand| state.operand(operand)).collect();
            let results = part.run(&inputs.iter().collect::<SmallVec<[_; 8]>>(), true)?;
            slots.iter().zip(results).for_each(|(&slot, result)| state.slots[slot as usize] = Some(result));
            Ok(())
        });
    }
}
