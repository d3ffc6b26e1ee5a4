//! Lets the checker vary and compare sparse tensors through dense ones.

use crate::ops::{
    COOTensorGetValuesExt, CSRTensorGetValuesExt, MakeRowTensorExt, RowTensorGetIndicesExt, RowTensorGetValuesExt,
};
use crate::{Abstract, Operand, SparseFormat, Tensor};

/// The numbers of an input that are varied.
pub(super) fn variables(input: &Tensor) -> Tensor {
    match input.known_meta().and_then(Abstract::sparse_format) {
        Some(SparseFormat::Rows) => input.row_values(),
        Some(SparseFormat::Csr) => input.csr_values(),
        Some(SparseFormat::Coo) => input.coo_values(),
        None => input.clone(),
    }
}

/// An input with other [`variables`].
pub(super) fn rebuilt(input: &Tensor, variables: &Tensor) -> Tensor {
    if input.holds_rows() {
        input.row_indices().row_tensor(variables, input.shape())
    } else {
        variables.clone().leaving(input)
    }
}

/// The numbers of an output that are compared.
pub(super) fn comparable(output: &Tensor) -> Tensor {
    variables(&Tensor::or_failed(output.clone().without_rows()))
}
