//! The eager engine: runs each call at once, and records it on a tape or pushes its tangents forward.

mod accumulate;
mod apply;
mod backward;
mod collective;
mod context;
mod level;
mod quick;
mod record;
mod replay;
mod sweep;
mod tape;

pub(crate) use accumulate::add_gradients;
pub(crate) use apply::{apply, run_block, run_block_into};
pub(crate) use backward::{BackwardFunc, RuleBackward};
pub(crate) use context::FunctionContext;
pub use level::no_grad;
pub(crate) use level::{
    Level, Recording, Started, is_suspended, recording_levels, with_suspension, without_suspension,
};
pub(crate) use quick::apply_quickly;
pub(crate) use record::{Edge, record};
pub(crate) use replay::{Log, checkpointed, is_checkpointed};
pub(crate) use sweep::Sweep;
pub use tape::{Backward, Tape};
