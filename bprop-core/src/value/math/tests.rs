use std::f64::consts::{E, FRAC_PI_2, PI, SQRT_2};

use super::float::Float;
use crate::Real;
use crate::cpu::Isa;

/// Zeros, ties, the ends of ranges, and arguments at which a result overflows, underflows or nearly vanishes.
fn edges<T: Float>() -> Vec<T> {
    let of_type = [T::INFINITY, T::NAN, T::MAX, T::MIN_POSITIVE, T::MIN_POSITIVE * T::EPSILON, T::EPSILON];
    let plain = [0.0, 0.5, 1.0, SQRT_2, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0, 27.0, E, FRAC_PI_2, PI, 1e22];
    let exponents = [87.4, 88.72, 88.73, 103.9, 104.0, 176.0, 708.5, 709.78, 709.79, 745.1, 745.2, 1418.0];
    let last_odd = [T::INTEGERS + 1.0, 2.0 * T::INTEGERS - 1.0, 2.0 * T::INTEGERS];
    let near_a_quarter_turn = [16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797)];
    let others = [&plain[..], &exponents, &last_odd, &near_a_quarter_turn].concat();
    let near_one = [T::ONE + T::EPSILON, T::ONE - T::EPSILON];
    of_type.into_iter().chain(near_one).chain(others.into_iter().map(T::of)).flat_map(|x| [x, -x]).collect()
}

/// The edges, and an odd number of values of every size.
fn arguments<T: Float>() -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = (0..8001).map(|index| match index % 4 {
        0 if T::SINGLE => f64::from(f32::from_bits(rng.u32(..))),
        0 => f64::from_bits(rng.u64(..)),
        1 => (rng.f64() - 0.5) * 4.0,
        2 => (rng.f64() - 0.5) * 60.0,
        _ => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-30..12)),
    });
    edges().into_iter().chain(random.map(T::of)).collect()
}

/// Every pair of edges, and pairs whose powers span the whole range.
fn pairs<T: Float>() -> Vec<(T, T)> {
    let mut rng = fastrand::Rng::with_seed(2);
    let edges = edges::<T>();
    let spanning = arguments::<T>().into_iter().map(|x| {
        let y = (rng.f64() - 0.5) * 2.2 * T::BIAS / x.to_f64().abs().log2();
        (x, T::of(if x < T::ZERO { y.round() } else { y }))
    });
    edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y))).chain(spanning).collect()
}

fn identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The error in ulps; infinite for a wrong sign, or a wrong NaN or infinity.
fn ulps<T: Float>(found: T, expected: f64) -> f64 {
    let (found, rounded) = (found.to_f64(), T::of(expected).to_f64());
    if !found.is_finite() || !rounded.is_finite() || found.is_sign_negative() != rounded.is_sign_negative() {
        return if identical(found, rounded) { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(rounded.abs().to_bits() >> 52 << 52).max(T::MIN_POSITIVE.to_f64());
    (found - expected).abs() / (binade * T::EPSILON.to_f64())
}

/// Compares `function` with `reference`, and each instruction set with the baseline.
fn check<T: Float>(cases: &[(T, T)], bound: f64, function: impl Fn((T, T)) -> T, reference: impl Fn(f64, f64) -> f64) {
    let results = Vec::from_iter(Isa::available().into_iter().map(|isa| {
        let mut out = vec![T::ZERO; cases.len()];
        isa.run(
            #[inline(always)]
            || {
                for (out, &case) in out.iter_mut().zip(cases) {
                    *out = function(case);
                }
            },
        );
        (isa, out)
    }));
    for (index, &(x, y)) in cases.iter().enumerate() {
        let (found, expected) = (results[0].1[index], reference(x.to_f64(), y.to_f64()));
        let error = ulps(found, expected);
        assert!(error <= bound, "{:?} ({x:?}, {y:?}): {found:?} is {error} ulps from {expected:?}", T::DTYPE);
        for (isa, out) in &results {
            assert!(identical(out[index].to_f64(), found.to_f64()), "({x:?}, {y:?}): {isa:?} gives {:?}", out[index]);
        }
    }
}

/// A test for each function, with its bounds in `f32` and `f64`. The latter includes the reference's own error.
macro_rules! accurate {
    ($($name:ident($($x:ident),*): $cases:ident, $single:literal, $double:literal, $reference:expr;)*) => {$(
        #[test]
        fn $name() {
            check::<f32>(&$cases(), $single, #[inline(always)] |($($x,)* ..)| Real::$name($($x),*), $reference);
            check::<f64>(&$cases(), $double, #[inline(always)] |($($x,)* ..)| Real::$name($($x),*), $reference);
        }
    )*};
}

fn singles<T: Float>() -> Vec<(T, T)> {
    arguments().into_iter().map(|x| (x, T::ZERO)).collect()
}

accurate! {
    exp(x): singles, 1.5, 1.0, |x, _| libm::exp(x);
    exp_m1(x): singles, 2.0, 2.0, |x, _| libm::expm1(x);
    ln(x): singles, 1.5, 1.0, |x, _| libm::log(x);
    ln_1p(x): singles, 2.0, 2.0, |x, _| libm::log1p(x);
    tanh(x): singles, 3.0, 4.0, |x, _| libm::tanh(x);
    sigmoid(x): singles, 3.0, 3.0, |x, _| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()));
    sin(x): singles, 1.0, 2.0, |x, _| libm::sin(x);
    cos(x): singles, 1.0, 2.0, |x, _| libm::cos(x);
    tan(x): singles, 1.0, 4.0, |x, _| libm::tan(x);
    atan(x): singles, 2.5, 2.0, |x, _| libm::atan(x);
    erf(x): singles, 1.5, 2.0, |x, _| libm::erf(x);
    erfc(x): singles, 4.0, 4.0, |x, _| libm::erfc(x);
    powf(x, y): pairs, 1.0, 1.0, libm::pow;
    maximum(x, y): pairs, 0.0, 0.0, |x, y| ordered(x, y)[1];
    minimum(x, y): pairs, 0.0, 0.0, |x, y| ordered(x, y)[0];
}

fn ordered(x: f64, y: f64) -> [f64; 2] {
    let mut both = if x.is_nan() || y.is_nan() { [f64::NAN; 2] } else { [x, y] };
    both.sort_by(f64::total_cmp);
    both
}

#[test]
fn landmarks_are_exact() {
    fn check<T: Real>() {
        let (zero, one, far) = (T::ZERO, T::ONE, T::INFINITY);
        assert_eq!([zero.exp(), zero.cos(), zero.erfc(), T::of(FRAC_PI_2).sin(), -T::of(PI).cos()], [one; 5]);
        assert_eq!([far.tanh(), far.sigmoid(), far.erf(), -(-far).exp_m1(), (-far).erfc() - one], [one; 5]);
        assert_eq!([one.ln(), (-far).exp(), (-far).sigmoid(), far.erfc(), far.atan() - T::of(FRAC_PI_2)], [zero; 5]);
        assert_eq!([zero.sin(), zero.tan(), zero.atan(), zero.tanh(), zero.erf(), zero.exp_m1()], [zero; 6]);
        assert_eq!(zero.sigmoid(), T::of(0.5));
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn representable_powers_are_exact() {
    fn check<T: Real>() {
        for base in -60..=60_i64 {
            let x = T::of_integer(base);
            assert_eq!(x.square().powf(T::of(0.5)), x.abs());
            for exponent in 0..=4 {
                assert_eq!(x.powf(T::of(exponent.into())), T::of_integer(base.pow(exponent)), "{base}^{exponent}");
            }
        }
    }
    check::<f32>();
    check::<f64>();
}
