//! Element-wise functions of several tensors, which broadcast against each other.

mod compare;
mod select;

pub use compare::*;
pub use select::*;
