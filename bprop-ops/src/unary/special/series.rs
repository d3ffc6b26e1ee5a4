//! What the special functions share: series, and kernels for families with an order.

use bprop::kernel::{parallel, vectorize};

use crate::prelude::*;

/// The highest order of a family of functions. The factorial of the next one overflows.
const MAX_ORDER: usize = 170;
/// Elements that repay handing them to a thread.
const PIECE: usize = 1 << 12;
const SLOW_PIECE: usize = 1 << 8;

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

    /// The series in `1 / x`, for `x` from `most` at `t = -1` to `least` at `t = 1`.
    #[inline(always)]
    pub(super) fn in_reciprocal<T: Real>(&self, x: T, least: f64, most: f64) -> T {
        let (near, far) = (1.0 / least, 1.0 / most);
        self.at(T::of(2.0 / (near - far)) / x - T::of((near + far) / (near - far)))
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

/// The inputs, each with their common shape.
pub(super) fn broadcast<const N: usize>(inputs: [Node; N]) -> Result<[Node; N]> {
    let shape = inputs.iter().try_fold(Shape::default(), |shape, input| shape.broadcast(&input.shape()))?;
    Ok(inputs.map(|input| if input.shape() == shape { input } else { input.broadcast_to(&shape) }))
}

/// Applies a function of up to three inputs that is too long for vectors or fusion to matter.
#[inline(never)]
pub(super) fn map_slowly<T: Real>(inputs: &[&[T]], y: &mut [T], function: &(dyn Fn([f64; 3]) -> f64 + Sync)) {
    parallel(y.chunks_mut(SLOW_PIECE).enumerate(), |(piece, y)| {
        for (y, at) in y.iter_mut().zip(piece * SLOW_PIECE..) {
            *y = T::of(function([0, 1, 2].map(|input| inputs.get(input).map_or(0.0, |input| input[at].to_f64()))));
        }
    });
}
