//! Sets of columns, each stored once however many elements depend on it.

use crate::{Result, ensure, limits};

/// The name of a set.
pub(super) type Set = u32;
pub(super) const EMPTY: Set = 0;

pub(super) struct Sets {
    starts: Vec<usize>,
    /// The columns of one set after another, each in order.
    columns: Vec<u32>,
    /// The parts of the last union, and that.
    last: (Vec<Set>, Set),
}

/// Refuses a pattern whose indices would not fit in a tensor.
pub(super) fn require_room(entries: usize) -> Result<()> {
    let most = (limits::tensor_bytes() / size_of::<i64>()).min(u32::MAX as usize - 1);
    ensure!(entries <= most, Value, "the pattern of a sparse Jacobian has over {most} entries; a call in it is dense");
    Ok(())
}

impl Sets {
    /// Set `j + 1` holds column `j` alone.
    pub(super) fn new(width: usize) -> Result<Self> {
        require_room(width)?;
        let (starts, columns) = (std::iter::once(0).chain(0..=width).collect(), (0..width as u32).collect());
        Ok(Self { starts, columns, last: (Vec::new(), EMPTY) })
    }

    pub(super) fn columns(&self, set: Set) -> &[u32] {
        &self.columns[self.starts[set as usize]..self.starts[set as usize + 1]]
    }

    /// It costs as much as the smaller `parts`, unless they add something to the largest.
    pub(super) fn union(&mut self, parts: &mut Vec<Set>) -> Result<Set> {
        parts.retain(|&part| part != EMPTY);
        parts.sort_unstable();
        parts.dedup();
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or(EMPTY));
        }
        if self.last.0 != *parts {
            self.last.1 = self.joined(parts)?;
            std::mem::swap(&mut self.last.0, parts);
        }
        parts.clear();
        Ok(self.last.1)
    }

    fn joined(&mut self, parts: &[Set]) -> Result<Set> {
        let largest = parts.iter().copied().max_by_key(|&part| self.columns(part).len()).unwrap_or(EMPTY);
        let (most, others) = (self.columns(largest), parts.iter().filter(|&&part| part != largest));
        let others = others.flat_map(|&part| self.columns(part)).copied();
        let mut all: Vec<u32> = others.filter(|column| most.binary_search(column).is_err()).collect();
        if all.is_empty() {
            return Ok(largest);
        }
        all.extend_from_slice(most);
        all.sort();
        all.dedup();
        require_room(self.columns.len() + all.len())?;
        self.columns.append(&mut all);
        self.starts.push(self.columns.len());
        Ok(self.starts.len() as Set - 2)
    }
}
