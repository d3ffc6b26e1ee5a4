//! Reading and writing at positions that tensors hold.

mod along_axis;
mod coordinates;
mod elements;
mod embedding;
mod fill;
pub(crate) mod gather;
pub(crate) mod long_sums;
mod masked;
pub(crate) mod rows;

pub use along_axis::*;
pub use coordinates::*;
pub use embedding::*;
pub use fill::*;
pub use gather::*;
pub use masked::*;
