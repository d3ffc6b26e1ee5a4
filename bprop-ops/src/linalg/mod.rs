//! Matrix products and decompositions.

mod product;

pub use product::*;
