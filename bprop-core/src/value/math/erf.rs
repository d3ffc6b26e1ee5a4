//! The error function and its complement.

use super::exp::{exp, exp_of_sum};
use super::float::{Float, exact_product, polynomial};

// erf(x) / x - 1 in x², for |x| ≤ 1.
const ERF_32: [f32; 7] = [0.12837917, -0.37612626, 0.11283583, -0.026853692, 0.005188074, -0.0008007878, 7.846108e-5];
const ERF_64: [f64; 12] = [
    0.12837916709551256,
    -0.3761263890318346,
    0.11283791670942661,
    -0.02686617064293158,
    0.005223977604934408,
    -0.0008548325881591075,
    0.0001205529233965974,
    -1.4924691251386434e-5,
    1.644689783855359e-6,
    -1.6204682984775834e-7,
    1.370449075577712e-8,
    -7.768234043726953e-10,
];

// ln erfc x in x - 1, for 1 ≤ x ≤ 4: only as good as 1 - erfc x needs.
const LN_ERFC_32: [f32; 7] =
    [-1.8496056, -2.638963, -0.8431661, -0.041306343, 0.009568696, -0.0016031292, 0.00013314153];

// ((1 + 2x) e^(x²) erfc x - 1) / u in u - 1/2, where u = x / (x + 2) and 0 ≤ x ≤ 10.1.
const ERFC_32: [f32; 10] = [
    0.5539568,
    -1.4789692,
    1.6296853,
    -0.6345201,
    -0.46546155,
    0.41610944,
    0.27283743,
    -0.22044721,
    -0.19847296,
    0.02727219,
];
// Likewise, where u = x / (x + 4) and 0 ≤ x ≤ 27.3.
const ERFC_64: [f64; 22] = [
    0.465990237251105,
    -1.4904649418644613,
    3.1039671005498937,
    -5.11838133302408,
    7.003512552884258,
    -8.008123665963646,
    7.525960508095221,
    -5.537037032713103,
    2.7808342252419354,
    -0.40893140595765726,
    -0.734056937279074,
    0.6519630889770652,
    -0.07002971823624546,
    -0.2597602013639975,
    0.15171713416416766,
    0.07128775453607326,
    -0.10314604514801541,
    -0.012673344224807065,
    0.05845707125855492,
    0.004334665461612445,
    -0.025096459567794258,
    -0.007803215168649014,
];

#[inline(always)]
pub(crate) fn erf<T: Float>(x: T) -> T {
    let size = x.abs();
    let (excess, tail) = if T::SINGLE {
        (polynomial(x * x, &ERF_32), exp(polynomial(size.at_most(4.0) - T::ONE, &LN_ERFC_32)))
    } else {
        // The limit keeps the tail from turning subnormal, which is slow.
        (polynomial(x * x, &ERF_64), right_tail(size.at_most(6.0)))
    };
    let near = size.mul_add(excess, size);
    (if size < T::ONE { near } else { T::ONE - tail }).times_sign(x)
}

#[inline(always)]
pub(crate) fn erfc<T: Float>(x: T) -> T {
    let tail = right_tail(x.abs().at_most(40.0));
    if x < T::ZERO { T::of(2.0) - tail } else { tail }
}

/// erfc x for x ≥ 0. Past the fitted interval the Gaussian is zero.
#[inline(always)]
fn right_tail<T: Float>(x: T) -> T {
    let u = x / (x + T::of(if T::SINGLE { 2.0 } else { 4.0 }));
    let centred = u - T::of(0.5);
    let excess = u * if T::SINGLE { polynomial(centred, &ERFC_32) } else { polynomial(centred, &ERFC_64) };
    let (high, low) = exact_product(x, -x);
    let gaussian = exp_of_sum(high, low);
    gaussian.mul_add(excess, gaussian) / x.mul_add(T::of(2.0), T::ONE)
}
