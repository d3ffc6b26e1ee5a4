//! The processor: its vector instructions and its cores.

mod isa;
mod threads;

pub(crate) use isa::Isa;
pub use isa::vectorize;
pub use threads::{parallel, set_threads, threads};
