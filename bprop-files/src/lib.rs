//! What safetensors and ONNX files share. It serves the crate `bprop`, and may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate bprop_core as bprop;

mod draft;
mod elements;
mod neighbours;

pub use draft::replace_file;
pub use elements::{read_tensor, write_tensor};
pub use neighbours::{neighbour, open_regular};
