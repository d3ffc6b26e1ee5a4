//! Makes one word of machine code for a run of arithmetic and copies in the frame, which `Rsi` points to.
//!
//! Every result is stored at once, so the registers only spare loads.

use crate::cpu::native::{Address, Assembler, Base, Form, Instruction, Registers};
use crate::primitive::Word;

#[derive(Default)]
pub(super) struct Native {
    pub(super) code: Assembler,
    /// Each word of machine code, and where that starts.
    pub(super) entries: Vec<(usize, usize)>,
    /// The registers of the run that is open, by place and length, and whether it has used wide ones.
    open: Option<(Registers<(i32, usize)>, bool)>,
}

fn in_frame(at: i32) -> Address {
    Address::Offset(Base::Rsi, at)
}

impl Native {
    /// Whether there are instructions that copy an element of this many bytes.
    pub(super) fn moves(width: usize) -> bool {
        matches!(width, 1 | 4 | 8)
    }

    /// Opens a run that will be this word, and says whether it was not open before.
    pub(super) fn begin(&mut self, word: usize) -> bool {
        let is_new = self.open.is_none();
        if is_new {
            self.entries.push((word, self.code.entry()));
            self.open = Some(Default::default());
        }
        is_new
    }

    /// Ends the open run, if there is one, with a jump to the next word.
    pub(super) fn end(&mut self) {
        if let Some((_, is_wide)) = self.open.take() {
            is_wide.then(|| self.code.end_vectors());
            self.code.advance(Base::Rdi, size_of::<Word>() as i32);
            self.code.jump_through(Address::Offset(Base::Rdi, std::mem::offset_of!(Word, run) as i32));
        }
    }

    fn registers(&mut self, bytes: usize) -> &mut Registers<(i32, usize)> {
        let (registers, is_wide) = self.open.as_mut().expect("a run is opened before it is added to");
        *is_wide |= bytes == Form::VECTOR;
        registers
    }

    fn read(&mut self, form: Form, at: i32) -> u8 {
        let (key, registers) = ((at, form.bytes), self.registers(form.bytes));
        registers
            .find(key)
            .ok_or_else(|| registers.take(key).0)
            .unwrap_or_else(|register| (self.code.load(form, register, in_frame(at)), register).1)
    }

    fn overwrite(&mut self, at: i32, bytes: usize) {
        self.registers(bytes).forget(|(other, length)| other < at + bytes as i32 && at < other + length as i32);
    }

    /// `places` are those of the inputs and then of the result.
    pub(super) fn compute(&mut self, instruction: Instruction, form: Form, places: &[i32]) {
        let (inputs, to) =
            ([0, places.len() - 2].map(|input| self.read(form, places[input])), places[places.len() - 1]);
        self.overwrite(to, form.bytes);
        let result = self.registers(form.bytes).take((to, form.bytes)).0;
        self.code.compute(instruction, form, result, inputs);
        self.code.store(form, result, in_frame(to));
    }

    /// Copies one element.
    pub(super) fn copy(&mut self, width: usize, from: i32, to: i32) {
        if width == 1 {
            self.overwrite(to, 1);
            return self.code.copy(1, in_frame(from), in_frame(to));
        }
        let form = Form { width, bytes: width };
        let register = self.read(form, from);
        self.overwrite(to, width);
        self.code.store(form, register, in_frame(to));
    }

    /// Copies between the frame at `at` and the row that a cursor points to, and moves the cursor on.
    pub(super) fn transfer(
        &mut self,
        (cursor, stride): (i32, i32),
        at: i32,
        [bytes, width]: [usize; 2],
        is_load: bool,
    ) {
        self.code.point(Base::Rax, in_frame(cursor));
        for (done, length) in pieces(bytes, width) {
            let (own, row) = (at + done, Address::Offset(Base::Rax, done));
            let held = self.registers(length).find((own, length));
            match (is_load, held) {
                (true, _) => (self.overwrite(own, length), self.code.copy(length, row, in_frame(own))).1,
                (false, Some(register)) => self.code.store(Form { width, bytes: length }, register, row),
                (false, None) => self.code.copy(length, in_frame(own), row),
            }
        }
        self.code.advance(Base::Rax, stride);
        self.code.remember(Base::Rax, in_frame(cursor));
    }

    /// Copies consecutive elements.
    pub(super) fn copy_all(&mut self, [bytes, width]: [usize; 2], from: i32, to: i32) {
        for (done, length) in pieces(bytes, width) {
            self.overwrite(to + done, length);
            self.code.copy(length, in_frame(from + done), in_frame(to + done));
        }
    }
}

/// Whole vectors and then single elements, each with its offset and its length.
fn pieces(bytes: usize, width: usize) -> impl Iterator<Item = (i32, usize)> {
    let whole = bytes - bytes % Form::VECTOR;
    let vectors = (0..whole).step_by(Form::VECTOR).map(|at| (at as i32, Form::VECTOR));
    vectors.chain((whole..bytes).step_by(width).map(move |at| (at as i32, width)))
}
