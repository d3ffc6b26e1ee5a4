//! What the special functions share: series, and kernels for families with an order.

use bprop::kernel::{parallel, vectorize};

use crate::prelude::*;

/// The highest order of a family of functions. The factorial of the next one overflows.
const MAX_ORDER: usize = 170;
/// Elements that repay handing them to a thread.
const PIECE: usize = 1 << 12;

/// The Chebyshev interpolant of a function on `[-1, 1]`, cut where the rest is below the rounding error of `f64`.
/// The first `SINGLE` terms do the same for `f32`.
pub(super) struct Chebyshev<const DOUBLE: usize, const SINGLE: usize>(pub(super) [f64; DOUBLE]);

impl<const DOUBLE: usize, const SINGLE: usize> Chebyshev<DOUBLE, SINGLE> {
    /// Clenshaw's recurrence.
    #[inline(always)]
    pub(super) fn at<T: Real>(&self, t: T) -> T {
        let terms = if matches!(T::DTYPE, DType::F32) { SINGLE } else { DOUBLE };
        let (mut last, mut before) = (T::ZERO, T::ZERO);
        for &coefficient in self.0[1..terms].iter().rev() {
            (last, before) = ((t + t).mul_add(last, T::of(coefficient) - before), last);
        }
        t.mul_add(last, -before) + T::of(self.0[0])
    }

    /// The series at `t = (x - middle) / (x + middle)`, which covers every `x` from 0 to +inf.
    #[inline(always)]
    pub(super) fn on_half_line<T: Real>(&self, x: T, middle: f64) -> T {
        self.at(T::ONE - T::of(2.0 * middle) / (x + T::of(middle)))
    }
}

pub(super) fn infer_with_order(x: &Abstract, order: usize) -> Result<Abstract> {
    ensure!(order <= MAX_ORDER, Value, "`order` must be at most {MAX_ORDER}, not {order}");
    Ok(x.clone())
}

/// Applies `function` to every element. Unlike an `element` function, the caller can choose a loop for its order.
pub(super) fn map<T: Real>(x: &[T], y: &mut [T], function: impl Fn(T) -> T + Sync) {
    parallel(y.chunks_mut(PIECE).zip(x.chunks(PIECE)), |(y, x)| {
        vectorize(
            #[inline(always)]
            || {
                for (y, &x) in y.iter_mut().zip(x) {
                    *y = function(x);
                }
            },
        )
    });
}
