//! What a plan tells those who look inside it.

use super::fused::Fused;
use super::schedule::schedule;
use super::{Block, Call, Reg};
use crate::inspect::profile::bytes_of;
use crate::primitive::Bound;

impl Block {
    /// The statements that the plan runs, where each of their inputs stands among this block's, and the indexes of the
    /// statements in each step.
    pub(crate) fn steps(&self) -> (Self, Vec<Reg>, Vec<Vec<usize>>) {
        let (lowered, read) = self.lowered();
        let steps = schedule(&lowered, self.simplify);
        (lowered, read, steps)
    }
}

impl Call {
    pub(super) fn bytes_moved(&self) -> u64 {
        match self.bound {
            Bound::View(_) | Bound::Alias | Bound::Composition => 0,
            _ => bytes_of(self.tensors().iter().chain(&self.outputs)),
        }
    }
}

impl Fused {
    pub(super) fn bytes_moved(&self) -> u64 {
        bytes_of(self.inputs.iter().chain(&self.stores).chain(self.sums.iter().map(|sum| &sum.output)))
    }
}
