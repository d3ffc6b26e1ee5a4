//! The plans of `rustfft` and `realfft`, of which each thread keeps some. It serves `bprop-ops`, and may change in any
//! release.
//!
//! Those libraries are generic, so their code is compiled here, at the same time as the core.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::cell::RefCell;
use std::sync::Arc;

pub use realfft::FftError;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
pub use rustfft::Fft;
use rustfft::{FftDirection, FftNum, FftPlanner};

/// The lengths whose plans a thread keeps.
const MOST_LENGTHS: usize = 64;

/// `f32` or `f64`.
pub trait Planned: FftNum {
    /// Whether this thread has a plan of this length.
    fn has_planned(length: usize) -> bool;
    /// The transform of complex numbers, without a scale.
    fn complex_plan(length: usize, is_inverse: bool) -> Arc<dyn Fft<Self>>;
    /// The transform of a real signal.
    fn plan_of_real(length: usize) -> Arc<dyn RealToComplex<Self>>;
    /// Its inverse, without a scale.
    fn plan_to_real(length: usize) -> Arc<dyn ComplexToReal<Self>>;
}

/// Each planner keeps its plans.
struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: Vec<usize>,
}

impl<T: FftNum> Planners<T> {
    fn new() -> Self {
        Self { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: Vec::new() }
    }

    fn for_length(&mut self, length: usize) -> &mut Self {
        if !self.lengths.contains(&length) {
            if self.lengths.len() == MOST_LENGTHS {
                *self = Self::new();
            }
            self.lengths.push(length);
        }
        self
    }
}

macro_rules! planned {
    ($($ty:ty: $PLANNERS:ident),*) => {$(
        thread_local!(static $PLANNERS: RefCell<Planners<$ty>> = RefCell::new(Planners::new()));

        impl Planned for $ty {
            #[inline(never)]
            fn has_planned(length: usize) -> bool {
                $PLANNERS.with_borrow(|planners| planners.lengths.contains(&length))
            }

            #[inline(never)]
            fn complex_plan(length: usize, is_inverse: bool) -> Arc<dyn Fft<Self>> {
                let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                $PLANNERS.with_borrow_mut(|planners| planners.for_length(length).complex.plan_fft(length, direction))
            }

            #[inline(never)]
            fn plan_of_real(length: usize) -> Arc<dyn RealToComplex<Self>> {
                $PLANNERS.with_borrow_mut(|planners| planners.for_length(length).real.plan_fft_forward(length))
            }

            #[inline(never)]
            fn plan_to_real(length: usize) -> Arc<dyn ComplexToReal<Self>> {
                $PLANNERS.with_borrow_mut(|planners| planners.for_length(length).real.plan_fft_inverse(length))
            }
        }
    )*};
}
planned!(f32: SINGLE, f64: DOUBLE);
