//! The graph engine: the transforms, the specialiser that infers and simplifies, and the machine that runs the result.

mod adjoint;
mod flatten;
mod forward;
mod k_transform;
mod layout;
mod machine;
mod meta;
mod program;
mod recompute;
mod routine;
mod specialize;
mod structural;
mod value;

pub(crate) use flatten::flattened;
pub(crate) use forward::forward_transform;
pub(crate) use k_transform::k_transform;
pub(crate) use machine::Late;
pub(crate) use program::{Action, Function, Instruction, Packed, Program};
pub(crate) use routine::Routine;
pub(crate) use structural::require_output_count;
pub(crate) use value::{Value, check_gradient, selected};
