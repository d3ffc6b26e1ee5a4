//! Machine code for runs of plain arithmetic, on x86-64 with AVX2. Elsewhere the primitives' own loops run.
//!
//! Each instruction rounds as Rust's operator does, so the results are the same either way.

mod encoding;
mod executable;

pub(crate) use encoding::{Address, Assembler, Base, Form};
pub(crate) use executable::Executable;

/// What `instruction(...)` says an element function is for floats.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Sqrt,
    Square,
    Reciprocal,
}

impl Instruction {
    pub(crate) fn inputs(self) -> usize {
        if matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div) { 2 } else { 1 }
    }

    /// Its result, which rounds to the right `f32` too.
    pub(crate) fn of(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
            Self::Neg => -x,
            Self::Sqrt => x.sqrt(),
            Self::Square => x * x,
            Self::Reciprocal => x.recip(),
        }
    }
}

/// A kind of 16-bit float, which the code converts as it loads or stores it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Narrow {
    F16,
    Bf16,
}

/// Whether this machine can run the code.
pub(crate) fn is_available() -> bool {
    cfg!(all(target_arch = "x86_64", unix, not(miri))) && super::Isa::best() != super::Isa::Baseline
}

/// Whether this machine has [long vectors](Form::LONG_VECTOR).
pub(crate) fn has_long_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return super::Isa::best() == super::Isa::Avx512;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The vector registers that hold values. The last one is the assembler's own.
const REGISTERS: usize = 15;

/// What each register holds, with the least recently used first.
pub(crate) struct Registers<K>(Vec<(u8, Option<K>)>);

impl<K> Default for Registers<K> {
    fn default() -> Self {
        Self((0..REGISTERS as u8).map(|register| (register, None)).collect())
    }
}

impl<K: Copy + PartialEq> Registers<K> {
    pub(crate) fn find(&mut self, key: K) -> Option<u8> {
        let entry = self.0.remove(self.0.iter().position(|entry| entry.1 == Some(key))?);
        Some(self.0.push_mut(entry).0)
    }

    /// A register for `key`, and what it held.
    pub(crate) fn take(&mut self, key: K) -> (u8, Option<K>) {
        let (register, old) = self.0.remove(self.0.iter().position(|entry| entry.1.is_none()).unwrap_or(0));
        self.0.push((register, Some(key)));
        (register, old)
    }

    pub(crate) fn forget(&mut self, is_stale: impl Fn(K) -> bool) {
        self.0.iter_mut().for_each(|entry| _ = entry.1.take_if(|key| is_stale(*key)));
    }
}
