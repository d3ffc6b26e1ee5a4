//! Powers, as |x|^y = e^(y ln |x|). The exponential magnifies the error of its argument, so that is kept wider.

use super::exp::{exp, exp_of_sum};
use super::float::{Float, exact_product};
use super::ln::{ln, ln_as_sum};

#[inline(always)]
pub(crate) fn powf<T: Float>(x: T, y: T) -> T {
    let (base, exponent) = (x.abs().to_f64(), y.to_f64());
    let size = T::of(if T::SINGLE {
        exp(exponent * ln(base))
    } else {
        let (log, log_low) = ln_as_sum(base);
        let (high, low) = exact_product(exponent, log);
        exp_of_sum(high, exponent.mul_add(log_low, low))
    });
    // These hold even if the other argument is infinite or NaN.
    let size = if (y == T::ZERO) | (x == T::ONE) | ((x == -T::ONE) & y.is_infinite()) { T::ONE } else { size };

    let half = y * T::of(0.5);
    let integer = y.trunc() == y;
    let value = size.times_sign(if integer & (half.trunc() != half) { x } else { T::ONE });
    if (x < T::ZERO) & (x > T::NEG_INFINITY) & !integer { T::NAN } else { value }
}
