//! Lets the checker vary and compare sparse tensors through dense ones.

use crate::ops::{MakeRowTensorExt, ValuesInPatternOf};
use crate::value::Part;
use crate::{Operand, Primitive, Tensor};

/// One part of a row-sparse input.
fn part(input: &Tensor, part: Part) -> Tensor {
    Tensor::or_failed(input.concrete().and_then(|array| array.part(part)).map(Tensor::from))
}

/// The numbers of an input that are varied.
pub(super) fn variables(input: &Tensor) -> Tensor {
    match input.known_meta() {
        Some(meta) if meta.is_row_sparse() => part(input, Part::Values),
        Some(meta) if meta.has_pattern() => ValuesInPatternOf.call((input, input)),
        _ => input.clone(),
    }
}

/// An input with other [`variables`].
pub(super) fn rebuilt(input: &Tensor, variables: &Tensor) -> Tensor {
    if input.holds_rows() {
        part(input, Part::Indices).row_tensor(variables, input.shape())
    } else {
        variables.clone().leaving(input)
    }
}

/// The numbers of an output that are compared.
pub(super) fn comparable(output: &Tensor) -> Tensor {
    variables(&Tensor::or_failed(output.clone().without_rows()))
}
