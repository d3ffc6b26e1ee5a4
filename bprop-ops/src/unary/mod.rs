//! Element-wise functions of one tensor.

mod bases;
mod cast;
mod exponential;
mod finite;
mod hyperbolic;
mod identity;
mod logical;
mod power;
mod require;
mod rounding;
mod sign;
mod special;
mod trigonometric;

pub use bases::*;
pub use cast::*;
pub use exponential::*;
pub use finite::*;
pub use hyperbolic::*;
pub use identity::*;
pub use logical::*;
pub use power::*;
pub(crate) use require::Require;
pub use rounding::*;
pub use sign::*;
pub use special::*;
pub use trigonometric::*;
