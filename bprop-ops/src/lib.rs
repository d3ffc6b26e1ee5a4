//! The built-in primitives of bprop and their rules. Depend on the `bprop` crate, which re-exports them.

#![warn(missing_docs, missing_debug_implementations)]

extern crate bprop_core as bprop;

mod activation;
mod batching;
mod binary;
mod checks;
mod collective;
mod complex;
mod compute;
mod conv;
mod effects;
mod everyday;
mod index;
mod linalg;
mod loss;
mod norm;
mod pullback;
mod random;
mod ranges;
mod reduce;
mod segment;
mod sequence;
mod shape;
mod sparse;
#[cfg(feature = "fft")]
mod spectral;
mod unary;

pub use activation::*;
pub use binary::*;
pub use collective::*;
pub use complex::*;
#[doc(hidden)]
pub use compute::offered as __kernel;
pub use conv::*;
pub use effects::*;
pub use everyday::*;
pub use index::*;
pub use linalg::*;
pub use loss::*;
pub use norm::*;
pub use random::*;
pub use ranges::*;
pub use reduce::*;
pub use segment::*;
pub use sequence::*;
pub use shape::*;
pub use sparse::*;
#[cfg(feature = "fft")]
pub use spectral::*;
pub use unary::*;

/// What the file of a primitive needs: the same names that a user gets from the prelude.
mod prelude {
    pub(crate) use bprop::prelude::*;

    pub(crate) use crate::*;

    pub(crate) trait Sampled: IntoIterator + Sized {
        /// A sample for each item. An array's `map` would compile eight functions for each use.
        fn sampled(self, sample: impl Fn(Self::Item) -> Sample) -> Vec<Sample> {
            let mut samples = Vec::new();
            for item in self {
                samples.push(sample(item));
            }
            samples
        }
    }

    impl<T, const N: usize> Sampled for [T; N] {}
}
