//! Tensors that are made from a few numbers: ranges, grids and identities.

mod arange;
mod exact;
mod eye;
mod grid;

pub(crate) use arange::counting;
pub use arange::*;
pub use exact::*;
pub use eye::*;
pub use grid::*;
