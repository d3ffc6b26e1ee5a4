//! Functions of two tensors at the ends of their ranges.

use bprop::prelude::*;

fn pair<T: Element, const N: usize>(x: [T; N], y: [T; N]) -> (Tensor, Tensor) {
    (Tensor::from_vec([N], x.into()), Tensor::from_vec([N], y.into()))
}

#[test]
fn integer_division_never_panics() {
    let (x, y) = pair([7, -7, 7, 5, i64::MIN], [2, 2, -2, 0, -1]);
    assert_eq!(x.floor_div(&y).to_vec::<i64>().unwrap(), [3, -4, -4, 0, i64::MIN]);
    assert_eq!(x.floor_mod(&y).to_vec::<i64>().unwrap(), [1, 1, -1, 0, 0]);
    assert_eq!(x.fmod(&y).to_vec::<i64>().unwrap(), [1, -1, 1, 0, 0]);
}

#[test]
fn integer_powers_wrap_and_take_negative_exponents() {
    let (x, y) = pair([0, -3, 2, 3, 2, 0, -1, -1], [0, 3, 32, 21, -1, -1, -3, i32::MIN]);
    assert_eq!(x.pow(&y).to_vec::<i32>().unwrap(), [1, -27, 0, 3i32.wrapping_pow(21), 0, 0, -1, 1]);
}

#[test]
fn float_remainders_are_exact() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = || [(); 999].map(|()| (random.f64() - 0.5) * 2f64.powi(random.i32(-40..40)));
    let (dividends, divisors) = (draw(), draw());
    let (x, y) = pair(dividends, divisors);
    let expected: Vec<f64> = dividends.iter().zip(divisors).map(|(x, y)| x % y).collect();
    assert_eq!(x.fmod(&y).to_vec::<f64>().unwrap(), expected);
    // The quotient of these rounds up to 10.
    assert_eq!(Tensor::scalar(1.0).floor_div(0.1).item::<f64>().unwrap(), 9.0);
}

#[test]
fn hypot_keeps_huge_and_subnormal_sides() {
    let units = [2f32.powi(125), 1.0, f32::MIN_POSITIVE, f32::from_bits(1)];
    let (x, y) = pair(units.map(|unit| 3.0 * unit), units.map(|unit| -4.0 * unit));
    assert_eq!(x.hypot(&y).to_vec::<f32>().unwrap(), units.map(|unit| 5.0 * unit));
}
