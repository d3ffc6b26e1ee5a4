//! The activation functions of neural networks.

mod gated;
mod lines;
mod logistic;
mod rectifier;
mod softmax;

pub use gated::*;
pub use logistic::*;
pub use rectifier::*;
pub use softmax::*;
