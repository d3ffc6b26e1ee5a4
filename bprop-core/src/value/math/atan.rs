//! The arctangent. Beyond 1, atan x = π/2 - atan(1/x).

use std::f64::consts::FRAC_PI_2;

use super::float::{Float, polynomial};

// (atan t - t) / t³ in t², for |t| ≤ 1.
const ATAN_32: [f32; 8] =
    [-0.3333315, 0.19993691, -0.1421035, 0.106631145, -0.07545887, 0.043135725, -0.016320443, 0.0029086957];
const ATAN_64: [f64; 20] = [
    -0.3333333333333306,
    0.1999999999995016,
    -0.14285714282503895,
    0.11111111005010889,
    -0.09090906968440568,
    0.07692279446292005,
    -0.06666400915550325,
    0.05880509458460789,
    -0.05253438062618515,
    0.04722052412173951,
    -0.04218479393071282,
    0.03662779171059773,
    -0.029881651690742802,
    0.02195775393989148,
    -0.013875180212695291,
    0.007178619000493253,
    -0.002875749384203215,
    0.0008280948700425706,
    -0.00015146396253461281,
    1.3155462897687898e-5,
];

#[inline(always)]
pub(crate) fn atan<T: Float>(x: T) -> T {
    let (size, inverse) = (x.abs(), x.abs().recip());
    let t = if size > T::ONE { inverse } else { size };
    let tail = if T::SINGLE { polynomial(t * t, &ATAN_32) } else { polynomial(t * t, &ATAN_64) };
    let angle = (t * t * t).mul_add(tail, t);
    (if size > T::ONE { T::of(FRAC_PI_2) - angle } else { angle }).times_sign(x)
}
