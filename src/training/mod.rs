//! What `train` exports.

mod clipping;
#[cfg(feature = "safetensors")]
mod files;
mod named;
mod optimizers;
mod schedule;
mod state;
mod storage;

pub use clipping::clip_by_norm;
#[cfg(feature = "safetensors")]
pub use files::{load, load_tree, save, save_tree, save_with_metadata};
pub use named::TreeExt;
pub use optimizers::{Adam, OptimizerExt, Sgd};
pub use schedule::Schedule;
