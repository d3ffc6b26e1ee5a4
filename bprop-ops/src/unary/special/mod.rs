//! Special functions.

mod bessel;
mod cylinder;
mod cylinder_values;
mod erf;
mod gamma;
mod incomplete;
mod jet;
mod normal;
mod series;
mod sinc;
mod zeta;

pub use bessel::*;
pub use cylinder::*;
pub use erf::*;
pub use gamma::*;
pub use incomplete::*;
pub use normal::*;
pub use sinc::*;
pub use zeta::*;
