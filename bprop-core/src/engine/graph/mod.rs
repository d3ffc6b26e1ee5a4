//! The graph engine: the transforms, the specialiser that infers and simplifies, and the machine that runs the result.

mod adjoint;
mod datum;
mod flatten;
mod k_transform;
mod layout;
mod machine;
mod meta;
mod program;
mod recompute;
mod routine;
mod specialize;
mod split;
mod structural;
mod tangents;
mod unused;

pub(crate) use datum::{Datum, check_gradient, check_selector, selected};
pub(crate) use flatten::flattened;
pub(crate) use k_transform::k_transform;
pub(crate) use machine::Late;
pub(crate) use program::{Action, Instruction, Packed, Procedure, Program};
pub(crate) use recompute::refuse_effects;
pub(crate) use routine::{Results, Routine};
pub(crate) use specialize::specialize_to_differentiate;
pub(crate) use split::{Source, Split};
pub(crate) use structural::require_output_count;
pub(crate) use tangents::tangent_transform;
