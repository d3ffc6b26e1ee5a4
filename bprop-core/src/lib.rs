//! The core of bprop.

mod cpu;
mod value;

pub use cpu::{set_threads, threads};
pub use value::{DType, Element, Number, Real};

/// What a kernel works with.
pub mod kernel {
    pub use crate::cpu::{parallel, vectorize};
}
