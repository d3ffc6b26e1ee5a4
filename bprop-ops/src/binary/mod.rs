//! Element-wise functions of several tensors, which broadcast against each other.

mod compare;
mod guarded;
mod logical;
mod power;
mod select;
mod sums;

pub use compare::*;
pub use guarded::*;
pub use logical::*;
pub use power::*;
pub use select::*;
pub use sums::*;
