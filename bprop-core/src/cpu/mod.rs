//! The processor: its vector instructions and its cores.

mod fork;
mod guest;
mod isa;
pub(crate) mod memory;
pub(crate) mod native;
mod threads;

pub use fork::delay_forks;
pub use guest::{Team, with_subnormals, with_team};
pub(crate) use isa::Isa;
#[cfg(target_arch = "x86_64")]
pub(crate) use isa::for_x86;
pub use isa::vectorize;
pub use threads::{parallel, set_threads, threads, yield_cores};
