//! Element-wise functions of several tensors, which broadcast against each other.

mod bits;
mod compare;
mod division;
mod guarded;
mod logical;
mod polar;
mod power;
mod select;
mod sums;

pub use bits::*;
pub use compare::*;
pub use division::*;
pub use guarded::*;
pub use logical::*;
pub use polar::*;
pub use power::*;
pub use select::*;
pub(crate) use sums::lead;
pub use sums::*;
