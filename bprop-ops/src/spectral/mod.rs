//! Fourier and cosine transforms. Each is a composition around one of three kernels.

mod cosine;
mod fourier;
mod kernels;
mod shift;
mod signal;

pub use cosine::*;
pub use fourier::*;
pub use shift::*;
pub use signal::FFTNorm;
