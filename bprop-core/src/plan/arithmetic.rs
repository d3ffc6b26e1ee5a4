//! Makes one loop of the members of a group that are single instructions. Their values then stay in registers.

use std::sync::Arc;

use super::Call;
use super::members::{Duty, Member};
use crate::cpu::native::{self, Address, Assembler, Base, Executable, Form, Instruction, Narrow, Registers};
use crate::primitive::{Bound, MAX_OPERANDS, TileLoop};
use crate::util::CollectCold;
use crate::{Abstract, DType, DTypeExt, Element};

/// The trips of a longer loop would no longer overlap in the processor.
const LONGEST: usize = 16;

/// The most sums that wait for the arithmetic after them. Each keeps a tile in use.
const WAITING: usize = 3;

/// What a member is in machine code.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    Compute(Instruction),
    Widen(Narrow),
    Round(Narrow),
}

impl Call {
    /// Whether it rounds an `f32` to the 16-bit float that it is stored as.
    pub(super) fn rounds(&self) -> bool {
        self.packing.is_some() && self.outputs[0].dtype.is_half()
    }

    /// What it is in machine code, and the bytes of an element in a register.
    pub(super) fn operation(&self) -> Option<(Operation, usize)> {
        let narrow = |metas: &[Abstract]| {
            let dtype = self.packing.and(metas.first())?.dtype;
            dtype.is_half().then_some(if dtype == DType::F16 { Narrow::F16 } else { Narrow::Bf16 })
        };
        let conversion = narrow(&self.inputs).map(Operation::Widen).or(narrow(&self.outputs).map(Operation::Round));
        match conversion {
            Some(conversion) => Some((conversion, size_of::<f32>())),
            None => Some((Operation::Compute(self.instruction()?), self.outputs[0].dtype.size())),
        }
    }

    /// The instruction that the call declares, if it is on floats and its element function bears that out.
    pub(super) fn instruction(&self) -> Option<Instruction> {
        let (instruction, Bound::Map(tiles), [out]) = (self.declaration.instruction?, &self.bound, &self.outputs[..])
        else {
            return None;
        };
        let fits =
            self.inputs.len() == instruction.inputs() && self.inputs.iter().all(|input| input.dtype == out.dtype);
        let agrees = if out.dtype == DType::F32 { agrees::<f32> } else { agrees::<f64> };
        (fits
            && matches!(out.dtype, DType::F32 | DType::F64)
            && *self
                .is_as_declared
                .get_or_init(|| crate::error::contain_panic(|| Ok(agrees(instruction, &**tiles))).unwrap_or(false)))
        .then_some(instruction)
    }
}

fn agrees<T: Element>(instruction: Instruction, tiles: &dyn TileLoop) -> bool {
    const NUMBERS: [f64; 8] = [0.0, -0.3, 1.7, 1e-30, -3e30, 77.7, f64::INFINITY, f64::NAN];
    let [mut x, mut y, mut out] =
        [8, 1, 1].map(|every| (0..64).map(|at| T::of(NUMBERS[at / every % 8])).collect_cold::<Vec<T>>());
    let table = [&mut x, &mut y, &mut out].map(|tile| tile.as_mut_ptr().cast());
    let slots = std::array::from_fn(|at| if at < instruction.inputs() { at as u32 } else { 2 });
    // SAFETY: three separate tiles of the call's dtype.
    unsafe { tiles.run(&table, &slots, 64) };
    (0..64).all(|at| {
        let (found, expected) = (out[at].to_f64(), T::of(instruction.of(x[at].to_f64(), y[at].to_f64())).to_f64());
        found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
    })
}

struct Joined {
    code: Arc<Executable>,
    entry: usize,
    width: usize,
}

impl TileLoop for Joined {
    unsafe fn run(&self, table: &[*mut u8], _: &[u32; MAX_OPERANDS], count: usize) {
        // SAFETY: `assemble` put such a function there. It touches the tiles of the members that it stands for.
        unsafe {
            let run: unsafe extern "C" fn(*const *mut u8, usize) = std::mem::transmute(self.code.at(self.entry));
            run(table.as_ptr(), count * self.width);
        }
    }
}

/// Moves sums behind the arithmetic that follows them, which they would otherwise part into two loops.
pub(super) fn postpone_sums(members: &mut [Member]) {
    let mut waiting = 0;
    for at in 0..members.len() {
        if members[at].operation.is_some() && waiting <= WAITING {
            (0..waiting).for_each(|passed| members.swap(at - passed, at - passed - 1));
        } else {
            waiting = if matches!(members[at].work, Duty::Sum(_)) { waiting + 1 } else { 0 };
        }
    }
}

/// Joins what can be. Slots below `fixed` are inputs and results. An input stays among the `singles`, which have one
/// element, only if no tile need be filled with it any more.
pub(super) fn join(members: &mut Vec<Member>, fixed: u32, singles: &mut [bool]) {
    // A temporary tile may pass between values, whose elements would not be in step if their widths differed.
    let width = |member: &Member| match member.operation? {
        (Operation::Widen(_), _) if member.inputs()[0] >= fixed => None,
        (Operation::Round(_), _) if member.outputs()[0] >= fixed => None,
        (_, width) => Some(width),
    };
    let stretches = members.chunk_by(|a, b| width(a).is_some() && width(a) == width(b));
    let runs: Vec<&[Member]> =
        stretches.flat_map(|all| all.chunks(all.len().div_ceil(all.len().div_ceil(LONGEST)))).collect_cold();
    let is_single = |&slot: &u32| singles.get(slot as usize) == Some(&true);
    let pays = |run: &[Member]| width(&run[0]).is_some() && (run.len() > 1 || run[0].inputs().iter().any(is_single));
    let (mut code, mut entries, mut start) = (Assembler::default(), Vec::new(), 0);
    for run in &runs {
        entries.push(pays(run).then(|| assemble(&mut code, &members[start..], run.len(), fixed, singles)));
        start += run.len();
    }
    let is_worth_it = native::is_available() && members.len() > 1 && entries.iter().any(Option::is_some);
    let Some(code) = is_worth_it.then(|| Executable::new(&code)).flatten().map(Arc::new) else {
        return singles.fill(false);
    };
    let lengths: Vec<usize> = runs.iter().map(|run| run.len()).collect_cold();
    let mut rest = std::mem::take(members).into_iter();
    for (length, entry) in lengths.into_iter().zip(entries) {
        let mut run: Vec<Member> = rest.by_ref().take(length).collect_cold();
        if let Some((entry, width)) = entry.zip(width(&run[0])) {
            run.truncate(1);
            run[0].work = Duty::Map(Arc::new(Joined { code: code.clone(), entry, width }));
        } else {
            run.iter()
                .flat_map(Member::inputs)
                .for_each(|&slot| singles.get_mut(slot as usize).into_iter().for_each(|one| *one = false));
        }
        members.append(&mut run);
    }
}

/// A function of the table and the bytes of a tile, for the first `count` of the members.
fn assemble(code: &mut Assembler, members: &[Member], count: usize, fixed: u32, singles: &[bool]) -> usize {
    // Whether a member from this one on reads what a slot holds, of those that are or are not in the loop.
    let is_read = |slot: u32, from: usize, inside: bool| {
        let readers = members.iter().enumerate().skip(from).scan(true, |holds, (at, member)| {
            std::mem::replace(holds, *holds && !member.outputs().contains(&slot)).then_some((at, member))
        });
        readers.filter(|(at, _)| (*at < count) == inside).any(|(_, member)| member.inputs().contains(&slot))
    };
    let is_wanted_after = |slot: u32, from: usize| slot < fixed || is_read(slot, from, false);
    let body = |code: &mut Assembler, form: Form| {
        let (mut registers, mut unsaved) = (Registers::<u32>::default(), Vec::new());
        // `Rcx` counts the bytes of elements as wide as those in the registers, and `Rdx` those of narrow ones.
        let tile = |code: &mut Assembler, slot: u32, counter: Base| {
            code.point(Base::Rax, Address::Offset(Base::Rdi, slot as i32 * size_of::<usize>() as i32));
            Address::Sum(Base::Rax, counter)
        };
        let take = |code: &mut Assembler, registers: &mut Registers<u32>, unsaved: &mut Vec<u32>, slot: u32| {
            let (register, old) = registers.take(slot);
            if let Some(old) = old.and_then(|old| unsaved.iter().position(|&slot| slot == old)) {
                let to = tile(code, unsaved.swap_remove(old), Base::Rcx);
                code.store(form, register, to);
            }
            register
        };
        for (at, member) in members[..count].iter().enumerate() {
            let Some((operation, _)) = member.operation else { continue };
            let mut inputs = [0; 2];
            for (register, &slot) in inputs.iter_mut().zip(member.inputs()) {
                *register = match registers.find(slot) {
                    _ if matches!(operation, Operation::Widen(_)) => break,
                    Some(register) => register,
                    None => {
                        let register = take(code, &mut registers, &mut unsaved, slot);
                        let from = tile(code, slot, Base::Rcx);
                        match singles.get(slot as usize) {
                            Some(true) => code.broadcast(form, register, Address::Offset(Base::Rax, 0)),
                            _ => code.load(form, register, from),
                        }
                        register
                    }
                };
            }
            let result = member.outputs()[0];
            unsaved.retain(|&slot| slot != result && (is_read(slot, at + 1, true) || is_wanted_after(slot, at + 1)));
            registers.forget(|slot| slot == result || !unsaved.contains(&slot) && !is_read(slot, at + 1, true));
            let register = take(code, &mut registers, &mut unsaved, result);
            match operation {
                Operation::Compute(instruction) => code.compute(instruction, form, register, inputs),
                Operation::Widen(narrow) => {
                    let from = tile(code, member.inputs()[0], Base::Rdx);
                    code.widen(narrow, form, register, from);
                }
                Operation::Round(narrow) => {
                    let to = tile(code, result, Base::Rdx);
                    code.round(narrow, form, [inputs[0], register], to);
                    continue;
                }
            }
            unsaved.push(result);
        }
        // A load would wait for an earlier store whose address has the same low bits, as those of tiles often do.
        for slot in unsaved.into_iter().filter(|&slot| is_wanted_after(slot, count)) {
            let to = tile(code, slot, Base::Rcx);
            registers.find(slot).into_iter().for_each(|register| code.store(form, register, to));
        }
        code.advance(Base::Rdx, form.bytes as i32 / 2);
    };
    let (entry, width) = (code.entry(), members[0].operation.map_or(0, |(_, width)| width));
    code.clear(Base::Rcx);
    code.clear(Base::Rdx);
    for &bytes in &[Form::LONG_VECTOR, Form::VECTOR, width][usize::from(!native::has_long_vectors())..] {
        // A loop ends where less than one of its steps is left.
        code.advance(Base::Rsi, 1 - bytes as i32);
        code.repeat((Base::Rcx, Base::Rsi, bytes as i32), |code| body(code, Form { width, bytes }));
        code.advance(Base::Rsi, bytes as i32 - 1);
    }
    code.end_vectors();
    code.leave();
    entry
}
