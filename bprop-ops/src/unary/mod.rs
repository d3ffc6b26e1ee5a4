//! Element-wise functions of one tensor.

mod cast;
mod exponential;
mod power;
mod trigonometric;

pub use cast::*;
pub use exponential::*;
pub use power::*;
pub use trigonometric::*;
