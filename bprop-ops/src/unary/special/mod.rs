//! Special functions.

mod bessel;
mod erf;
mod gamma;
mod series;
mod sinc;

pub use bessel::*;
pub use erf::*;
pub use gamma::*;
pub use sinc::*;
