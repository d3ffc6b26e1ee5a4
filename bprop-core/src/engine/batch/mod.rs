//! Runs a function that was traced for one example on a batch of them.
//!
//! The function is specialised as for one example, with all its own derivatives worked out. The machine then runs that
//! program on values with one more axis. Each call becomes a larger one, which the derivatives around it see as any other.

mod block;
mod call;
mod declared;
mod deferred;
mod divergence;
mod each;
mod looped;
mod mapping;
mod ops;
mod parts;
mod value;

pub(crate) use block::{Batcher, replay_keeping_rules};
pub(crate) use call::{Way, way_of};
pub use declared::BatchFunction;
pub(crate) use deferred::deferred;
pub(crate) use divergence::{Partition, Spread};
pub(crate) use each::ForEach;
pub(crate) use looped::of_batch;
pub(crate) use mapping::Mapping;
pub(crate) use ops::{MoveAxis, picked};
pub use value::Batched;
pub(crate) use value::{Unbatchable, examples_of, reshaped, stacked};
