//! The heavy loops under the primitives, as plain functions over views and slices.
//!
//! The order of a sum never depends on the number of threads, so results repeat to the bit.

pub(crate) mod attention;
pub(crate) mod conv;
#[cfg(feature = "fft")]
pub(crate) mod fourier;
pub mod offered;
pub(crate) mod pairwise;
mod panels;
pub(crate) mod product;
pub(crate) mod recurrent;
pub(crate) mod scratch;
mod split;
mod turning;
pub(crate) mod unbounded;
pub(crate) mod views;
