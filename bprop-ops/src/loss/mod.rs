//! Losses.

mod binary;
mod cross_entropy;
mod divergence;
mod likelihood;
mod regression;
mod terms;

pub use binary::*;
pub use cross_entropy::*;
pub use divergence::*;
pub use likelihood::*;
pub use regression::*;
pub use terms::LossReduction;
