//! Rearrangements of a tensor's elements.

mod transpose;

pub use transpose::*;
