//! Element-wise functions of one tensor.

mod cast;
mod exponential;
mod finite;
mod hyperbolic;
mod identity;
mod logical;
mod power;
mod rounding;
mod sign;
mod special;
mod trigonometric;

pub use cast::*;
pub use exponential::*;
pub use finite::*;
pub use hyperbolic::*;
pub use identity::*;
pub use logical::*;
pub use power::*;
pub use rounding::*;
pub use sign::*;
pub use special::*;
pub use trigonometric::*;
