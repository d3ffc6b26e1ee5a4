//! What `train` exports.

mod clipping;
mod named;
mod optimizers;
mod schedule;
#[cfg(feature = "safetensors")]
mod shards;
mod state;
mod storage;
#[cfg(feature = "safetensors")]
pub(crate) mod tensor_file;

pub use clipping::clip_by_norm;
pub use named::TreeExt;
pub use optimizers::{Adam, OptimizerExt, Sgd};
pub use schedule::Schedule;
#[cfg(feature = "safetensors")]
pub use tensor_file::{load, load_tree, save, save_tree, save_with_metadata};
