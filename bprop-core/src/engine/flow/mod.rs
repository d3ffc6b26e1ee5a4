//! Loops and branches of fixed types, as calls of one primitive whose bodies are blocks.
//!
//! Its derivatives and its batched form are such calls again. What is not straight code on dense tensors stays a
//! recursion through closures, as `recursive.rs` writes it.

mod batched;
mod body;
mod merge;
mod primitive;
pub(crate) mod recursive;
mod reverse;
mod saved;
mod stacks;
mod sums;
mod tangent;

pub(crate) use batched::batched_flow;
pub(crate) use body::{is_allowed, straight};
pub(crate) use merge::merge_extensions;
pub(crate) use primitive::{call_flow, flow_of};
pub(crate) use stacks::StackAdd;
