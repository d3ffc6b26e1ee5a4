//! The few x86-64 instructions that the code is made of.

use super::{Instruction, REGISTERS};

/// A general register. The functions take their arguments in `Rdi`, `Rsi` and `Rdx`, and may change the other two.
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

/// What a vector register holds: one element of 4 or 8 bytes, or 32 bytes of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Form {
    pub(crate) width: usize,
    pub(crate) is_packed: bool,
}

impl Form {
    pub(crate) const VECTOR: usize = 32;

    pub(crate) fn bytes(self) -> usize {
        if self.is_packed { Self::VECTOR } else { self.width }
    }

    /// The bits of a VEX prefix that give the length and the type.
    fn prefix(self) -> u8 {
        u8::from(self.width == 8) | if self.is_packed { 0b100 } else { 0b010 }
    }
}

const SCRATCH: u8 = REGISTERS as u8;
const LOAD: u8 = 0x10;
const STORE: u8 = 0x11;

/// The code starts with four vectors: of -0 and of 1, in `f32` and in `f64`.
pub(crate) struct Assembler(Vec<u8>);

impl Default for Assembler {
    fn default() -> Self {
        let [singles, doubles] =
            [[-0.0f32, 1.0].map(|x| x.to_le_bytes().repeat(8)), [-0.0f64, 1.0].map(|x| x.to_le_bytes().repeat(4))];
        Self([singles.concat(), doubles.concat()].concat())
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

    /// `map` is the opcode's table, and `source` the first of two inputs, or 0.
    fn vex(&mut self, (map, prefix, opcode): (u8, u8, u8), register: u8, source: u8, operand: Operand) {
        let other = if let Operand::Register(other) = operand { other } else { 0 };
        let high_bits = !((register & 8) << 4 | (other & 8) << 2) & 0xe0;
        self.encode(&[0xc4, high_bits | map, (!source & 15) << 3 | prefix, opcode], register, operand);
    }

    pub(crate) fn load(&mut self, form: Form, register: u8, from: Address) {
        self.vex((1, form.prefix(), LOAD), register, 0, Operand::Memory(from));
    }

    /// Loads one element into all the lanes.
    pub(crate) fn broadcast(&mut self, form: Form, register: u8, from: Address) {
        self.vex((2, 0b101, if form.width == 8 { 0x19 } else { 0x18 }), register, 0, Operand::Memory(from));
    }

    pub(crate) fn store(&mut self, form: Form, register: u8, to: Address) {
        self.vex((1, form.prefix(), STORE), register, 0, Operand::Memory(to));
    }

    /// Copies 1, 4, 8 or 32 bytes.
    pub(crate) fn copy(&mut self, bytes: usize, from: Address, to: Address) {
        if bytes == 1 {
            self.encode(&[0x0f, 0xb6], Base::Rcx as u8, Operand::Memory(from));
            return self.encode(&[0x88], Base::Rcx as u8, Operand::Memory(to));
        }
        let form = Form { width: bytes.min(8), is_packed: bytes == Form::VECTOR };
        self.load(form, SCRATCH, from);
        self.store(form, SCRATCH, to);
    }

    /// An instruction of one input ignores `y`.
    pub(crate) fn compute(&mut self, instruction: Instruction, form: Form, result: u8, [x, y]: [u8; 2]) {
        let [minus_zero, one] =
            [0, 1].map(|index| Operand::Constant((2 * usize::from(form.width == 8) + index) * Form::VECTOR));
        let (opcode, first, second) = match instruction {
            Instruction::Add => (0x58, x, y),
            Instruction::Sub => (0x5c, x, y),
            Instruction::Mul => (0x59, x, y),
            Instruction::Div => (0x5e, x, y),
            Instruction::Square => (0x59, x, x),
            Instruction::Sqrt => (0x51, if form.is_packed { 0 } else { x }, x),
            Instruction::Reciprocal => {
                self.vex((1, form.prefix(), LOAD), SCRATCH, 0, one);
                (0x5e, SCRATCH, x)
            }
            // An exclusive or, which has no form for one element.
            Instruction::Neg => return self.vex((1, form.prefix() & 0b100, 0x57), result, x, minus_zero),
        };
        self.vex((1, form.prefix(), opcode), result, first, Operand::Register(second));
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

    /// Repeats what `body` emits, and adds `step` to `counter`, for as long as that is below `end`.
    pub(crate) fn repeat(&mut self, (counter, end, step): (Base, Base, i32), body: impl FnOnce(&mut Self)) {
        let jump_if = |this: &mut Self, condition: u8, target: usize| {
            this.encode(&[0x48, 0x3b], counter as u8, Operand::Register(end as u8));
            this.0.extend([0x0f, condition]);
            this.distance_to(target);
        };
        let (below, not_below) = (0x82, 0x83);
        jump_if(self, not_below, 0);
        let start = self.here();
        body(self);
        self.advance(counter, step);
        jump_if(self, below, start);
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
