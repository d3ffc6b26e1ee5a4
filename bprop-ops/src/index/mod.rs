//! Reading and writing at positions that tensors hold.

mod advanced;
mod along_axis;
mod coordinates;
mod elements;
mod embedding;
pub(crate) mod extremes;
mod fill;
mod found;
pub(crate) mod gather;
pub(crate) mod long_sums;
mod masked;
mod places;
pub(crate) mod rows;
mod search;
mod take;

pub(crate) use advanced::indexed;
pub use advanced::*;
pub use along_axis::*;
pub use coordinates::*;
pub use embedding::*;
pub use fill::*;
pub use found::*;
pub use gather::*;
pub use masked::*;
pub use search::*;
pub use take::*;
