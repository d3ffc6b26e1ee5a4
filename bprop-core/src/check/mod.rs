//! Checks a rule against finite differences, and against every other way to the same numbers.

mod batches;
mod checker;
mod declarations;
mod diagnosis;
mod differences;
mod numbers;
mod point;
mod sample;
mod shapes;
mod sparse;
mod trial;
mod variants;

pub use checker::{CheckReport, Checker, check, check_named};
pub(crate) use sample::sample_calls;
