//! Sparse derivatives where they enter and leave the engines.

use super::Tensor;
use crate::ops::{RowTensorToDense, ValuesInPatternOf, WithPatternOf, ZerosLikeExt};
use crate::{Abstract, Primitive, Result};

/// The form in which gradients are reported.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Report {
    /// Dense, but for those of CSR and COO tensors, which have their patterns.
    Dense,
    /// The same, except that a row-sparse one stays so.
    RowSparse,
    /// As a rule returns them: that of a CSR or COO tensor is that of its values.
    AsInRules,
}

impl Tensor {
    #[inline]
    pub(crate) fn holds_rows(&self) -> bool {
        self.known_meta().is_some_and(Abstract::is_row_sparse)
    }

    /// This tensor, made dense if it is known to be row-sparse.
    #[inline]
    pub(crate) fn without_rows(self) -> Result<Self> {
        if self.holds_rows() { RowTensorToDense.call::<Self>(&self).checked() } else { Ok(self) }
    }

    fn may_have_pattern(&self) -> bool {
        self.known_meta().is_none_or(Abstract::has_pattern)
    }

    /// A user's seed or tangent of `value`, as the engines hold it.
    pub(crate) fn entering(&self, value: &Self) -> Result<Self> {
        match self.may_have_pattern() && value.may_have_pattern() {
            true => ValuesInPatternOf.call::<Self>((self, value)).checked(),
            false => Ok(self.clone()),
        }
    }

    /// An engine's gradient or tangent of `value`, as a user gets it.
    pub(crate) fn leaving(self, value: &Self) -> Self {
        if value.may_have_pattern() { WithPatternOf.call((&self, value)) } else { self }
    }

    /// The gradient or tangent that is reported for this value if it has none.
    pub(crate) fn zero_derivative(&self) -> Self {
        let zeros = |meta: Abstract| Self::from_concrete(crate::value::Array::zeros(meta)).leaving(self);
        match self.known_meta() {
            Some(meta) if meta.sparse_format().is_some() => zeros(meta.gradient()),
            Some(meta) => Self::zeros(meta.dtype, &meta.shape),
            None => self.zeros_like(),
        }
    }
}
