//! ONNX models as functions of tensors. Depend on the `bprop` crate with its feature `onnx`, which re-exports this.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

extern crate bprop_core as bprop;

// From the file to the model: its fields, its tensors, its graph, and what runs that.

mod proto;
mod wire;

mod stored;

mod call;
mod graph;
mod registry;

mod constants;
mod fusion;
mod link;
mod operators;

mod model;
mod save;

pub use call::Call;
pub use model::{Model, from_bytes, load};

/// What the macro's output and `bprop-python` refer to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use bprop::__private::inventory;

    pub use crate::graph::Value;
    pub use crate::model::{Source, load_with};
    pub use crate::registry::{Foreign, Operator, Registration, returned};
}

/// An error with the place where it arose in front, which stands for the line of Rust that it may name.
fn within(place: impl std::fmt::Display, error: bprop::Error) -> bprop::Error {
    let text = error.to_string();
    let line = error.location().map(|line| format!(" (called at {}:{})", line.file(), line.line()));
    let cause = line.and_then(|line| text.strip_suffix(&line)).unwrap_or(&text);
    bprop::Error::new(error.kind(), format_args!("{place}: {cause}")).with_source(error)
}
