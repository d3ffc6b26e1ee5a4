//! What a plan tells those who look inside it.

use super::fused::Fused;
use super::schedule::schedule;
use super::{Block, Call, Reg};
use crate::primitive::Bound;
use crate::value::Part;
use crate::{Abstract, SparseFormat};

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
            Bound::Alias | Bound::Composition => 0,
            _ if self.is_view() => 0,
            _ => bytes_of(self.tensors().iter().chain(&self.outputs)),
        }
    }
}

impl Fused {
    pub(super) fn bytes_moved(&self) -> u64 {
        bytes_of(self.inputs.iter().chain(&self.stores).chain(self.sums.iter().map(|sum| &sum.output)))
    }
}

/// The bytes of the elements of these tensors.
pub(crate) fn bytes_of<'a>(metas: impl IntoIterator<Item = &'a Abstract>) -> u64 {
    let bytes = |meta: &Abstract| match meta.sparse_format() {
        None => meta.bytes() as u64,
        Some(format) => {
            let parts = [Part::Values, Part::Indices, Part::RowStarts].map(|part| meta.part(part));
            bytes_of(&parts[..if format == SparseFormat::Csr { 3 } else { 2 }])
        }
    };
    metas.into_iter().map(bytes).fold(0, u64::saturating_add)
}
