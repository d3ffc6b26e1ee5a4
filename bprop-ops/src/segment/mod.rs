//! Reductions over segments, and sparse tensors given as coordinates and values.

mod ascending;
mod coordinates;
mod matmul;
mod order;
mod product;
mod scatter;
mod sorted;
mod unsorted;

pub use ascending::*;
pub use coordinates::*;
pub use matmul::*;
pub use order::*;
pub use product::*;
pub use scatter::*;
pub use sorted::*;
pub use unsorted::*;
