//! Safetensors files, and what other formats share with them. It serves the crate `bprop`, and may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate bprop_core as bprop;

mod draft;
mod elements;
mod message;
mod neighbours;
#[cfg(feature = "safetensors")]
mod shards;
#[cfg(feature = "safetensors")]
mod tensor_file;

pub use draft::replace_file;
pub use elements::{read_tensor, write_tensor};
pub use message::within;
pub use neighbours::{neighbour, open_regular};
#[cfg(feature = "safetensors")]
pub use tensor_file::{TensorFile, load_tensors, save_tensors};
