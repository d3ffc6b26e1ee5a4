//! Reductions, scans and sorting.

mod axes;
mod cumulative;
mod extreme;
mod loops;
mod moments;
mod position;

pub use cumulative::*;
pub use extreme::*;
pub use moments::*;
pub use position::*;
