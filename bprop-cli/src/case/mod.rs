//! The case format: a small program, its inputs, and what to differentiate.
//!
//! [`source`] cuts a file into texts, [`syntax`] parses one, and [`resolve`] turns its names into the slots of a
//! [`program`]. [`step`] differentiates that, which [`interpret`] runs eagerly and [`trace`] turns into a graph.

#[cfg(test)]
mod batched_tests;
mod element;
mod interpret;
mod kind;
mod operation;
mod program;
mod report;
mod resolve;
mod source;
mod step;
mod syntax;
mod trace;
mod validate;

use bprop::__bindings::did_you_mean;
pub use bprop_files::{TensorFile, within};
pub use operation::attribute;
pub use report::{Failure, Report};
pub use source::{Source, Text};
pub use step::{Mode, Shown, Wanted};
pub use validate::Case;
