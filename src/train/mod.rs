//! What a training loop needs besides gradients: optimisers over a parameter tree, and safetensors files.

#[cfg(feature = "safetensors")]
mod draft;
mod optimizers;
mod state;
#[cfg(feature = "safetensors")]
pub(crate) mod tensor_file;

pub use optimizers::{Adam, Sgd};
#[cfg(feature = "safetensors")]
pub use tensor_file::{load, save, save_with_metadata};
