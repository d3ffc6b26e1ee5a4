//! The few x86-64 instructions that the code is made of.

use super::{Instruction, Narrow, REGISTERS};

/// A general register. The functions take their arguments in `Rdi` and `Rsi`, and may change the others.
#[derive(Clone, Copy)]
pub(crate) enum Base {
    Rax = 0,
    Rcx = 1,
    Rdx = 2,
    Rsi = 6,
    Rdi = 7,
}

#[derive(Clone, Copy)]
pub(crate) enum Address {
    Offset(Base, i32),
    Sum(Base, Base),
}

#[derive(Clone, Copy)]
enum Operand {
    Register(u8),
    Memory(Address),
    /// At this position of the code itself.
    Constant(usize),
}

/// What a vector register holds: one element of a `width` of 4 or 8 bytes, or a vector of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Form {
    pub(crate) width: usize,
    pub(crate) bytes: usize,
}

impl Form {
    pub(crate) const VECTOR: usize = 32;
    /// It needs AVX-512.
    pub(crate) const LONG_VECTOR: usize = 64;

    /// The bits of a prefix that give the type, for arithmetic and moves.
    fn kind(self) -> u8 {
        u8::from(self.width == 8) | u8::from(self.bytes == self.width) << 1
    }
}

const SCRATCH: u8 = REGISTERS as u8;
const LOAD: u8 = 0x10;
const STORE: u8 = 0x11;

/// The code starts with a long vector of each: -0 and 1 in `f32` and in `f64`, and then those that round to `bf16`.
const CONSTANTS: [u64; 8] = {
    const TWICE: u64 = 1 << 32 | 1;
    let [one, wide_one] = [1f32.to_bits() as u64, 1f64.to_bits()];
    [TWICE << 31, one * TWICE, 1 << 63, wide_one, 0x7fff_0000 * TWICE, 0xffff_0000 * TWICE, TWICE, 0x7fff * TWICE]
};

fn constant(index: usize) -> Operand {
    Operand::Constant(index * Form::LONG_VECTOR)
}

pub(crate) struct Assembler(Vec<u8>);

impl Default for Assembler {
    fn default() -> Self {
        let mut code = Vec::new();
        (0..CONSTANTS.len() * 8).for_each(|at| code.extend_from_slice(&CONSTANTS[at / 8].to_le_bytes()));
        Self(code)
    }
}

impl Assembler {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn here(&self) -> usize {
        self.0.len()
    }

    /// Starts a function, and says where.
    pub(crate) fn entry(&mut self) -> usize {
        const TRAP: u8 = 0xcc;
        self.0.resize(self.here().next_multiple_of(32), TRAP);
        let entry = self.here();
        // `endbr64`, for systems that check the targets of indirect jumps.
        self.0.extend([0xf3, 0x0f, 0x1e, 0xfa]);
        entry
    }

    /// An opcode's bytes, and those that name its register and its other operand.
    fn encode(&mut self, opcode: &[u8], register: u8, operand: Operand) {
        self.0.extend(opcode);
        let register = (register & 7) << 3;
        match operand {
            Operand::Register(other) => self.0.push(0xc0 | register | other & 7),
            Operand::Memory(Address::Sum(base, index)) => {
                self.0.extend([register | 4, (index as u8) << 3 | base as u8])
            }
            Operand::Memory(Address::Offset(base, offset)) => {
                self.0.push(0x80 | register | base as u8);
                self.0.extend(offset.to_le_bytes());
            }
            Operand::Constant(position) => {
                self.0.push(register | 5);
                self.distance_to(position);
            }
        }
    }

    /// Ends an instruction with the distance from its end to a position.
    fn distance_to(&mut self, position: usize) {
        self.0.extend((position as i32 - (self.here() + 4) as i32).to_le_bytes());
    }

    /// An instruction with a VEX prefix, or EVEX for a long vector. `map` is the opcode's table, and `source` the
    /// first of two inputs, or 0.
    fn vex(&mut self, form: Form, (map, kind, opcode): (u8, u8, u8), register: u8, source: u8, operand: Operand) {
        let other = if let Operand::Register(other) = operand { other } else { 0 };
        let first = !((register & 8) << 4 | (other & 8) << 2) & 0xe0 | map;
        let second = (!source & 15) << 3 | u8::from(form.bytes >= Form::VECTOR) << 2 | kind;
        if form.bytes == Form::LONG_VECTOR {
            self.0.extend([0x62, first | 0x10, second | u8::from(form.width == 8) << 7, 0x48]);
        } else {
            self.0.extend([0xc4, first, second]);
        }
        self.encode(&[opcode], register, operand);
    }

    pub(crate) fn load(&mut self, form: Form, register: u8, from: Address) {
        self.vex(form, (1, form.kind(), LOAD), register, 0, Operand::Memory(from));
    }

    /// Loads one element into all the lanes.
    pub(crate) fn broadcast(&mut self, form: Form, register: u8, from: Address) {
        let form = Form { bytes: form.bytes.max(Form::VECTOR), ..form };
        self.vex(form, (2, 1, if form.width == 8 { 0x19 } else { 0x18 }), register, 0, Operand::Memory(from));
    }

    pub(crate) fn store(&mut self, form: Form, register: u8, to: Address) {
        self.vex(form, (1, form.kind(), STORE), register, 0, Operand::Memory(to));
    }

    /// Copies 1, 4, 8 or 32 bytes.
    pub(crate) fn copy(&mut self, bytes: usize, from: Address, to: Address) {
        if bytes == 1 {
            self.encode(&[0x0f, 0xb6], Base::Rcx as u8, Operand::Memory(from));
            return self.encode(&[0x88], Base::Rcx as u8, Operand::Memory(to));
        }
        let form = Form { width: bytes.min(8), bytes };
        self.load(form, SCRATCH, from);
        self.store(form, SCRATCH, to);
    }

    /// An instruction of one input ignores `y`.
    pub(crate) fn compute(&mut self, instruction: Instruction, form: Form, result: u8, [x, y]: [u8; 2]) {
        let [minus_zero, one] = [0, 1].map(|index| constant(2 * usize::from(form.width == 8) + index));
        let (opcode, first, second) = match instruction {
            Instruction::Add => (0x58, x, y),
            Instruction::Sub => (0x5c, x, y),
            Instruction::Mul => (0x59, x, y),
            Instruction::Div => (0x5e, x, y),
            Instruction::Square => (0x59, x, x),
            Instruction::Sqrt => (0x51, if form.bytes > form.width { 0 } else { x }, x),
            Instruction::Reciprocal => {
                self.vex(form, (1, form.kind(), LOAD), SCRATCH, 0, one);
                (0x5e, SCRATCH, x)
            }
            // An exclusive or, which has no form for one element.
            Instruction::Neg => return self.vex(form, (1, form.kind() & 1, 0x57), result, x, minus_zero),
        };
        self.vex(form, (1, form.kind(), opcode), result, first, Operand::Register(second));
    }

    /// An instruction whose last byte is a number.
    fn with_byte(&mut self, form: Form, code: (u8, u8, u8), [register, source]: [u8; 2], operand: Operand, byte: u8) {
        self.vex(form, code, register, source, operand);
        self.0.push(byte);
    }

    /// Moves each lane by half its bits.
    fn shift(&mut self, form: Form, is_up: bool, result: u8, x: u8) {
        self.with_byte(form, (1, 1, 0x72), [if is_up { 6 } else { 2 }, result], Operand::Register(x), 16);
    }

    /// Loads 16-bit floats as `f32`.
    pub(crate) fn widen(&mut self, narrow: Narrow, form: Form, register: u8, from: Address) {
        let mut from = Operand::Memory(from);
        if form.bytes == form.width {
            // `vpbroadcastw`, which reads no more than one.
            self.vex(form, (2, 1, 0x79), register, 0, std::mem::replace(&mut from, Operand::Register(register)));
        }
        // `vcvtph2ps` or `vpmovzxwd`.
        self.vex(form, (2, 1, if narrow == Narrow::F16 { 0x13 } else { 0x33 }), register, 0, from);
        if narrow == Narrow::Bf16 {
            self.shift(form, true, register, register);
        }
    }

    /// Stores `x` as the nearest 16-bit floats, and overwrites the `spare` register.
    pub(crate) fn round(&mut self, narrow: Narrow, form: Form, [x, spare]: [u8; 2], to: Address) {
        let (own, to) = (Operand::Register(spare), Operand::Memory(to));
        if narrow == Narrow::F16 {
            // `vcvtps2ph`
            self.with_byte(form, (3, 1, 0x1d), [x, 0], if form.bytes == form.width { own } else { to }, 0);
        } else {
            // A product with 1 makes a NaN quiet, and the two minima keep it from carrying into the sign.
            self.vex(form, (1, form.kind(), 0x59), spare, x, constant(1));
            self.vex(form, (2, 1, 0x39), spare, spare, constant(4));
            self.vex(form, (2, 1, 0x3b), spare, spare, constant(5));
            // Adds the last bit that is kept, and just under half of one.
            self.shift(form, false, SCRATCH, spare);
            self.vex(form, (1, 1, 0xdb), SCRATCH, SCRATCH, constant(6));
            self.vex(form, (1, 1, 0xfe), spare, spare, constant(7));
            self.vex(form, (1, 1, 0xfe), spare, spare, Operand::Register(SCRATCH));
            self.shift(form, false, spare, spare);
        }
        match (form.bytes, narrow) {
            // `vpextrw`
            (..Form::VECTOR, _) => self.with_byte(form, (3, 1, 0x15), [spare, 0], to, 0),
            (_, Narrow::F16) => {}
            // `vpmovdw`
            (Form::LONG_VECTOR, _) => self.vex(form, (2, 2, 0x33), spare, 0, to),
            _ => {
                // `vpackusdw` packs each half of the vector, and `vpermq` brings the two together.
                self.vex(form, (2, 1, 0x2b), spare, spare, own);
                self.with_byte(form, (3, 0x81, 0), [spare, 0], own, 0b1000);
                self.vex(Form { bytes: Form::VECTOR / 2, ..form }, (1, 0, STORE), spare, 0, to);
            }
        }
    }

    /// Loads an address.
    pub(crate) fn point(&mut self, base: Base, from: Address) {
        self.encode(&[0x48, 0x8b], base as u8, Operand::Memory(from));
    }

    /// Stores an address.
    pub(crate) fn remember(&mut self, base: Base, to: Address) {
        self.encode(&[0x48, 0x89], base as u8, Operand::Memory(to));
    }

    pub(crate) fn advance(&mut self, base: Base, by: i32) {
        self.encode(&[0x48, 0x8d], base as u8, Operand::Memory(Address::Offset(base, by)));
    }

    pub(crate) fn clear(&mut self, base: Base) {
        self.encode(&[0x31], base as u8, Operand::Register(base as u8));
    }

    /// Repeats what `body` emits, and adds `step` to `counter`, while that is less than the signed `end`.
    pub(crate) fn repeat(&mut self, (counter, end, step): (Base, Base, i32), body: impl FnOnce(&mut Self)) {
        let jump_if = |this: &mut Self, condition: u8, target: usize| {
            this.encode(&[0x48, 0x3b], counter as u8, Operand::Register(end as u8));
            this.0.extend([0x0f, condition]);
            this.distance_to(target);
        };
        let (less, not_less) = (0x8c, 0x8d);
        jump_if(self, not_less, 0);
        let start = self.here();
        body(self);
        self.advance(counter, step);
        jump_if(self, less, start);
        let length = (self.here() - start) as i32;
        self.0[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    /// `vzeroupper`, without which older instructions are slow after wide ones.
    pub(crate) fn end_vectors(&mut self) {
        self.0.extend([0xc5, 0xf8, 0x77]);
    }

    pub(crate) fn jump_through(&mut self, pointer: Address) {
        self.encode(&[0xff], 4, Operand::Memory(pointer));
    }

    pub(crate) fn leave(&mut self) {
        self.0.push(0xc3);
    }
}
