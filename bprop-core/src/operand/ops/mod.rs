//! The primitives behind Rust's operators, and those that the engines emit themselves.

mod arithmetic;
mod constants;
mod effects;
mod join;
mod reshape;
mod sparse;
pub(crate) mod sum;

pub use arithmetic::*;
pub use constants::*;
pub use effects::*;
pub use join::*;
pub use reshape::*;
pub use sparse::*;
pub use sum::{ReduceSum, ReduceSumExt};
