//! Reductions, scans and sorting.

mod axes;
mod cumulative;
mod extreme;
mod loops;
mod magnitude;
mod moments;
mod norm;
mod position;
mod product;
mod quantile;
mod renorm;
mod running_extreme;
mod sort;

pub(crate) use axes::with_indices;
pub use cumulative::*;
pub use extreme::*;
pub(crate) use loops::rank;
pub(crate) use magnitude::Magnitude;
pub use moments::*;
pub use norm::*;
pub use position::*;
pub use product::*;
pub use quantile::*;
pub use renorm::*;
pub use running_extreme::*;
pub use sort::*;
