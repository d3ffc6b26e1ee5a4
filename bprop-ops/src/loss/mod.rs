//! Losses.

mod binary;
mod classes;
mod cross_entropy;
mod divergence;
mod likelihood;
mod margin;
mod regression;
mod terms;

pub use binary::*;
pub use classes::*;
pub use cross_entropy::*;
pub use divergence::*;
pub use likelihood::*;
pub use margin::*;
pub use regression::*;
pub use terms::LossReduction;
