//! Reductions over segments, and sparse tensors given as coordinates and values.

mod coordinates;
mod matmul;
mod order;
mod product;
mod sorted;
mod unsorted;

pub use coordinates::*;
pub use matmul::*;
pub use order::*;
pub use product::*;
pub use sorted::*;
pub use unsorted::*;
