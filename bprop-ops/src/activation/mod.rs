//! The activation functions of neural networks.

mod elu;
mod gated;
pub(crate) mod lines;
mod logistic;
mod rectifier;
mod shrink;
mod softmax;

pub use elu::*;
pub use gated::*;
pub use logistic::*;
pub use rectifier::*;
pub use shrink::*;
pub use softmax::*;
