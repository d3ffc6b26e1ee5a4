//! Matrix products and decompositions.

mod algebra;
mod cholesky;
mod cross;
mod determinant;
mod directions;
mod distance;
mod eigen;
mod exponential;
mod pairs;
mod product;
mod qr;
mod routines;
mod solve;
mod svd;
mod trace;

pub use cholesky::*;
pub use cross::*;
pub use determinant::*;
pub use distance::*;
pub use eigen::*;
pub use exponential::*;
pub use product::*;
pub use qr::*;
pub use solve::*;
pub use svd::*;
pub use trace::*;
