//! What `train` exports.

#[cfg(feature = "safetensors")]
mod draft;
mod optimizers;
mod state;
mod storage;
#[cfg(feature = "safetensors")]
pub(crate) mod tensor_file;

pub use optimizers::{Adam, OptimizerExt, Sgd};
#[cfg(feature = "safetensors")]
pub use tensor_file::{load, save, save_with_metadata};
