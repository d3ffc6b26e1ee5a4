//! Parameters, output and monads.

mod state;
mod update;

pub use state::*;
pub use update::*;
