//! Complex numbers in polar form, and their elementary functions. The core has `Complex`, `Real`, `Imag` and `Conj`.

mod parts;
mod polar;

pub(crate) use parts::Parts;
pub use polar::*;

use crate::prelude::*;

/// Random `c128` values.
pub(crate) fn complex_sample(shape: &[usize]) -> Tensor {
    Sample::floats(shape).with_imag(Sample::floats(shape))
}
