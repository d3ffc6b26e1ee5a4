//! The sine, cosine and tangent, for arguments of every size.
//!
//! A large float is a multiple of some 2^e, so the leading bits of 1/π contribute only whole turns to x/π. The tables
//! hold what is left without them, for a few ranges of e, as sums of `f64`s.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, FRAC_PI_2};

use super::float::{Float, exact_product, exact_sum, polynomial};

// sin(πr) / r in r², for |r| ≤ 9/16, to 33 bits. Large arguments take r past 1/2.
const SIN_PI: [f64; 6] = [
    3.1415926533017267,
    -5.167712719755671,
    2.550161944287871,
    -0.5992374648929343,
    0.08198599900819831,
    -0.006929893211171411,
];
// (sin a - a) / a³ in a², for |a| ≤ π/4.
const SIN: [f64; 6] = [
    -0.16666666666666632,
    0.00833333333332249,
    -0.00019841269829857096,
    2.7557313706465528e-6,
    -2.505076011238164e-8,
    1.5896899317399178e-10,
];
// (cos a - 1) / a² likewise.
const COS: [f64; 7] = [
    -0.5,
    0.041666666666666595,
    -0.001388888888887346,
    2.4801587289117367e-5,
    -2.7557314257708777e-7,
    2.087571154352078e-9,
    -1.1359087397646154e-11,
];

/// The error of π/2 in `f64`.
const FRAC_PI_2_LOW: f64 = 6.123233995736766e-17;
/// The error of both together.
const FRAC_PI_2_LOWEST: f64 = -1.4973849048591698e-33;
/// Below this, three parts of π/2 are enough.
const NEAR: f64 = (1 << 20) as f64;

/// From each bound 2^(e + 23) up, where an `f32` is a multiple of 2^e: 1/π modulo 2^(1 - e).
const HALF_TURNS: [(f32, [f64; 2]); 4] = [
    (0.0, [FRAC_1_PI, -1.9678676675182486e-17]),
    ((1u128 << 50) as f32, [-2.0598845603958264e-9, 1.4188110088932633e-25]),
    ((1u128 << 76) as f32, [-7.518982790644032e-17, 5.090832193749855e-33]),
    ((1u128 << 102) as f32, [-2.7170920538718753e-25, 1.9429493537593412e-41]),
];

/// In row i, 2^(32i) · 2/π modulo 4.
const QUARTER_TURNS: [[f64; 4]; 32] = [
    [FRAC_2_PI, -3.935735335036497e-17, -2.1442872565786008e-33, 1.6107127853188224e-49],
    [-1.694273640870821, 1.0852635185510961e-16, -5.665244373482231e-33, -4.495785048513143e-51],
    [1.9849753272621515, -3.1178565966641257e-17, 6.863064799465887e-34, -3.385108475271734e-51],
    [1.9578379245607584, 7.769584704001829e-17, 3.34906530821634e-33, -1.9473147087135764e-49],
    [0.8569730280980947, 3.577510976413712e-18, -4.409950693639701e-35, 8.125176617421835e-52],
    [1.2354059373013278, 5.0950457647316266e-17, 8.532979878662327e-34, 1.6800657131910823e-50],
    [1.9934294027905102, 7.468610146763042e-17, 2.6623537174486554e-33, 2.624290316405018e-50],
    [-0.12994734157915236, 3.158226718119009e-18, -1.5729866384287356e-34, -5.033166681025912e-51],
    [1.7153996364816557, 3.989997103266016e-17, -2.778971522716871e-33, 1.314003515760171e-49],
    [-1.7410000041070035, -1.5068331020551784e-17, -4.0090031461978995e-34, 2.27415815770192e-50],
    [0.02455418790652278, 1.5716943815562158e-18, -6.677128753021848e-35, -3.390363894770571e-51],
    [-1.9616459540574243, -6.783354033487134e-17, 4.257792839986927e-34, 2.568817226516546e-50],
    [0.9926440186547213, -1.0467525454342137e-17, 6.293270923234803e-34, -3.1076181173778906e-50],
    [0.6920418289742053, -2.8341991027430526e-17, -6.859988001438987e-34, -1.7186745576996058e-50],
    [-1.0917631412896922, 6.271635464139531e-17, 6.0653663707502085e-33, -3.3322666471961407e-49],
    [1.1825449776166452, 2.098179600458306e-18, -3.1428272666860984e-35, 1.3820409653673834e-51],
    [0.9125433058255776, -2.421972770216662e-17, 6.213798655161652e-34, -5.416972084971054e-51],
    [-1.2954178896674697, 8.638451221074821e-17, 8.4225269935799e-34, 8.545114584385982e-50],
    [1.2248815431988307, -8.388410436886892e-17, -1.3178845532633915e-33, 8.024134531623681e-50],
    [1.5129886839099682, -6.302354304316678e-18, 1.1435170039797679e-34, -2.1813463004889347e-51],
    [0.6113948551337428, 3.2051665461021856e-18, -7.81940772565019e-35, -5.236674178479329e-51],
    [-0.257916913571561, -7.195152808990792e-21, -3.4279848075403856e-37, -1.570929526316849e-53],
    [-0.8751130104373971, 8.638007821401913e-19, -1.4201656791519197e-35, -5.52949567595393e-52],
    [-0.13272714243868552, -6.3235158433261986e-18, -2.897853492980069e-34, -1.9393449229477956e-51],
    [-0.06568804118975029, 1.7036400926609164e-18, 7.309546151776133e-36, -3.349855763064181e-52],
    [-0.648278407886016, -1.6525656610109604e-17, 1.2032554679689714e-33, -2.8985615296438144e-50],
    [-0.5733872169732485, 2.3815024694267182e-17, -1.6417372469441525e-35, -2.7204478015414685e-52],
    [-0.8445581366984021, -8.314819587895112e-18, -5.207463049859117e-35, 2.7482121952990456e-51],
    [-0.6903343557802376, 3.021983908099415e-17, 1.144635385947028e-33, 2.758975873299845e-50],
    [-1.381348956968254, -7.242896184037602e-17, 1.391760450615745e-33, -5.350359402069822e-50],
    [1.457637475785212, 2.0558554398611556e-17, 4.9571308478526475e-34, -1.196861860890493e-51],
    [-0.07852259389162261, -4.58600037417712e-19, -2.430592223762577e-35, 3.3290361550174247e-53],
];

#[inline(always)]
pub(crate) fn sin<T: Float>(x: T) -> T {
    let value = if T::SINGLE { single_sin(x.abs().cast()) } else { Angle::reduce(x.abs().cast()).sin(0) };
    T::of(value).times_sign(x)
}

#[inline(always)]
pub(crate) fn cos<T: Float>(x: T) -> T {
    T::of(if T::SINGLE { single_cos(x.abs().cast()) } else { Angle::reduce(x.abs().cast()).sin(1) })
}

#[inline(always)]
pub(crate) fn tan<T: Float>(x: T) -> T {
    let value = if T::SINGLE {
        single_sin(x.abs().cast()) / single_cos(x.abs().cast())
    } else {
        let angle = Angle::reduce(x.abs().cast());
        angle.sin(0) / angle.sin(1)
    };
    T::of(value).times_sign(x)
}

/// With x/π = k + r, sin x = (-1)^k sin πr.
#[inline(always)]
fn single_sin(x: f32) -> f64 {
    let ([high, low], x) = (half_turns(x), f64::from(x));
    let shifted = x.mul_add(high, f64::ROUNDER);
    signed_sin_pi(shifted, x.mul_add(low, x.mul_add(high, f64::ROUNDER - shifted)))
}

/// With x/π = k - 1/2 + r, cos x = (-1)^k sin πr.
#[inline(always)]
fn single_cos(x: f32) -> f64 {
    let ([high, low], x) = (half_turns(x), f64::from(x));
    let shifted = x.mul_add(high, 0.5) + f64::ROUNDER;
    signed_sin_pi(shifted, x.mul_add(low, x.mul_add(high, (f64::ROUNDER - shifted) + 0.5)))
}

/// Chooses by comparisons, which are much quicker than a vector of loads.
#[inline(always)]
fn half_turns(x: f32) -> [f64; 2] {
    let [(_, [mut high, mut low]), rest @ ..] = HALF_TURNS;
    for (bound, row) in rest {
        high = if x >= bound { row[0] } else { high };
        low = if x >= bound { row[1] } else { low };
    }
    [high, low]
}

/// (-1)^k sin πr, where `shifted` ends in k.
#[inline(always)]
fn signed_sin_pi(shifted: f64, r: f64) -> f64 {
    r.times_sign(f64::from_bits(shifted.to_bits() << 63)) * polynomial(r * r, &SIN_PI)
}

/// `quarters` · π/2 + `rest`, up to whole turns.
#[derive(Clone, Copy)]
struct Angle {
    quarters: u64,
    rest: f64,
}

impl Angle {
    /// For x ≥ 0. The far way takes as long as all the rest of a sine.
    #[inline(always)]
    fn reduce(x: f64) -> Self {
        let row = ((x.at_least(f64::INTEGERS).to_bits() - f64::INTEGERS.to_bits()) >> 57) & 31;
        let parts = QUARTER_TURNS[row as usize];
        // Both ways use the row. Were it read only on one, AVX2 would need a mask, and the loop would stay scalar.
        let zero =
            0.0 * f64::from_bits(parts[0].to_bits() & parts[1].to_bits() & parts[2].to_bits() & parts[3].to_bits());
        if x < NEAR { Self::reduce_near(x, FRAC_PI_2_LOWEST + zero) } else { Self::reduce_far(x, row, parts) }
    }

    /// The first difference is exact, and the last matters only where the second has cancelled.
    #[inline(always)]
    fn reduce_near(x: f64, lowest: f64) -> Self {
        let shifted = x.mul_add(FRAC_2_PI, f64::ROUNDER);
        let back = f64::ROUNDER - shifted;
        let rest = back.mul_add(lowest, back.mul_add(FRAC_PI_2_LOW, back.mul_add(FRAC_PI_2, x)));
        Self { quarters: shifted.to_bits(), rest }
    }

    /// An `f64` comes within 2^-61 of a multiple of π/2, so the product must be good to 2^-115.
    #[inline(always)]
    fn reduce_far(x: f64, row: u64, parts: [f64; 4]) -> Self {
        // x / 2^(32 row), an integer in every row but the first. Infinity and NaN are dealt with at the end.
        let scaled = f64::from_bits(x.to_bits() - (row << 57));
        let (first, first_low) = exact_product(scaled, parts[0]);
        let (second, second_low) = exact_product(scaled, parts[1]);
        let (third, third_low) = exact_product(scaled, parts[2]);
        let first = (first * 0.25).round_ties_even().mul_add(-4.0, first);

        let shifted = (first + first_low + second) + f64::ROUNDER;
        let (mut high, mut low) = (first - (shifted - f64::ROUNDER), scaled.mul_add(parts[3], third_low));
        for term in [first_low, second, second_low, third] {
            let (sum, lost) = exact_sum(high, term);
            (high, low) = (sum, low + lost);
        }
        let rest = high.mul_add(FRAC_PI_2, high.mul_add(FRAC_PI_2_LOW, low * FRAC_PI_2));
        Self { quarters: shifted.to_bits(), rest: if x.is_finite() { rest } else { f64::NAN } }
    }

    /// The sine, `ahead` quarter turns further on.
    #[inline(always)]
    fn sin(self, ahead: u64) -> f64 {
        let (quarters, square) = (self.quarters.wrapping_add(ahead), self.rest * self.rest);
        let sin = (self.rest * square).mul_add(polynomial(square, &SIN), self.rest);
        let cos = square.mul_add(polynomial(square, &COS), 1.0);
        // Between floats, a scalar choice would be a branch.
        let chosen = std::hint::select_unpredictable(quarters & 1 == 0, sin.to_bits(), cos.to_bits());
        f64::from_bits(chosen).times_sign(f64::from_bits(quarters << 62))
    }
}
