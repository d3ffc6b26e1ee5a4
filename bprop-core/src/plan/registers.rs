//! A map from registers to small numbers.

use rustc_hash::FxHashMap;

use super::Reg;

/// A table where the registers lie close together, which stays in cache far longer than a hash map does.
pub(super) enum RegMap {
    Dense(Vec<Option<u32>>),
    Sparse(FxHashMap<Reg, u32>),
}

impl RegMap {
    /// For about `count` registers, all of them below `end`.
    pub(super) fn new(count: usize, end: usize) -> Self {
        if end <= 8 * count { Self::Dense(vec![None; end]) } else { Self::Sparse(FxHashMap::default()) }
    }

    /// The number of a register that has one.
    pub(super) fn at(&self, reg: Reg) -> u32 {
        self.get(reg).expect("a register is numbered before it is looked up")
    }

    pub(super) fn get(&self, reg: Reg) -> Option<u32> {
        match self {
            Self::Dense(table) => table[reg as usize],
            Self::Sparse(map) => map.get(&reg).copied(),
        }
    }

    /// Returns the earlier number.
    pub(super) fn set(&mut self, reg: Reg, number: Option<u32>) -> Option<u32> {
        match (self, number) {
            (Self::Dense(table), _) => std::mem::replace(&mut table[reg as usize], number),
            (Self::Sparse(map), Some(number)) => map.insert(reg, number),
            (Self::Sparse(map), None) => map.remove(&reg),
        }
    }
}
