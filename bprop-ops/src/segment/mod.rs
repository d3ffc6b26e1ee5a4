//! Reductions over segments, and sparse tensors given as coordinates and values.

mod unsorted;

pub use unsorted::*;
