//! The primitives behind Rust's operators, and those that the engines emit themselves.

mod arithmetic;
mod constants;
mod depend;
mod join;
mod parts;
mod pattern;
mod reshape;
mod rows;
pub(crate) mod sum;

pub use arithmetic::*;
pub use constants::*;
pub use depend::*;
pub use join::*;
pub use parts::*;
pub use pattern::*;
pub use reshape::*;
pub use rows::*;
pub use sum::{ReduceSum, ReduceSumExt};
