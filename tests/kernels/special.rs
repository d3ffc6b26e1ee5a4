//! Special functions, by identities that tie their branches together.

use std::f64::consts::PI;

use bprop::v2::prelude::*;

#[track_caller]
fn assert_equal(found: Tensor, expected: Tensor, tolerance: f64) {
    let errors = ((found - &expected) / expected).abs().to_vec::<f64>().unwrap();
    assert!(errors.iter().all(|&error| error <= tolerance), "{errors:?}");
}

/// Numbers from `10^least` to `10^most`.
fn decades(least: f64, most: f64) -> Tensor {
    (Tensor::linspace(DType::F64, least, most, 41) * 10f64.ln()).exp()
}

fn slope(f: impl Fn(&Tensor) -> Tensor + Sync, x: &Tensor) -> Tensor {
    grad(|x: &Tensor| f(x).sum())(x).unwrap()
}

#[test]
fn bessel_functions_have_their_wronskians() {
    let x = decades(-6.0, 4.0);
    assert_equal(x.bessel_j1() * x.bessel_y0() - x.bessel_j0() * x.bessel_y1(), 2.0 / (PI * &x), 1e-13);
    assert_equal(x.bessel_i0e() * x.bessel_k1e() + x.bessel_i1e() * x.bessel_k0e(), 1.0 / &x, 1e-13);
    assert_equal(slope(Tensor::bessel_k0e, &x), x.bessel_k0e() - x.bessel_k1e(), 1e-10);
}

#[test]
fn the_normal_quantile_inverts_the_distribution_in_its_far_tail() {
    let p = decades(-300.0, -0.1);
    assert_equal(p.ndtri().ndtr(), p.clone(), 1e-11);
    assert_equal(p.ndtri().log_ndtr(), p.log(), 1e-14);
    let x = decades(-1.0, 2.0);
    assert_equal(slope(Tensor::erfcx, &x), 2.0 * &x * x.erfcx() - 2.0 / PI.sqrt(), 1e-10);
}

#[test]
fn series_and_their_derivatives_obey_the_recurrences() {
    let (a, x) = (decades(-3.0, 3.3).reverse([0]), decades(-3.0, 2.0));
    let near = &a * 1.05;
    type Side<'a> = &'a (dyn Fn(&Tensor) -> Tensor + Sync);
    let identities: [[Side; 2]; 3] = [
        [&|a| (a + 1.0).igammac(&near) - a.igammac(&near), &|a| (a * near.log() - &near - (a + 1.0).lgamma()).exp()],
        [&|b| Tensor::scalar(1.0).betainc(b, 1e-3), &|b| -(b * (-1e-3f64).ln_1p()).expm1()],
        [&|s| (s * 0.01 + 1.5).zeta(&x), &|s| (s * 0.01 + 1.5).zeta(&x + 1.0) + x.pow(-(s * 0.01 + 1.5))],
    ];
    for [left, right] in identities {
        assert_equal(left(&a), right(&a), 1e-9);
        assert_equal(slope(left, &a), slope(right, &a), 1e-7);
    }
}

#[test]
fn whole_powers_and_their_logarithms_are_exact() {
    let numbers = |x: Tensor| x.cast(DType::F64).to_vec::<f64>().unwrap();
    for (dtype, twos, tens) in [(DType::F32, -149..128, -37..39), (DType::F64, -1074..1024, -307..309)] {
        let exponents = Tensor::arange(dtype, twos.start, twos.end, 1);
        assert_eq!(
            numbers(exponents.exp2()),
            twos.map(|k| 2f64.powi(k / 2) * 2f64.powi(k - k / 2)).collect::<Vec<_>>()
        );
        assert_eq!(numbers(exponents.exp2().log2()), numbers(exponents));
        let powers = Tensor::from(tens.clone().map(|k| format!("1e{k}").parse().unwrap()).collect::<Vec<f64>>());
        assert_eq!(numbers(powers.cast(dtype).log10()), tens.map(f64::from).collect::<Vec<_>>());
    }
}
