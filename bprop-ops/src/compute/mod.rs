//! The heavy loops under the primitives, as plain functions over views and slices.
//!
//! Work is divided by its sizes alone, never by the number of threads, so results repeat to the bit.

pub(crate) mod conv;
pub(crate) mod product;
mod scratch;
mod split;
mod views;
