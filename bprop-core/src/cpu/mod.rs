//! The processor: its vector instructions and its cores.

mod isa;
pub(crate) mod math;
pub(crate) mod memory;
mod threads;

pub(crate) use isa::Isa;
#[cfg(target_arch = "x86_64")]
pub(crate) use isa::for_x86;
pub use isa::vectorize;
pub use threads::{parallel, set_threads, threads};
