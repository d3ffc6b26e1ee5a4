//! Element-wise functions where plain formulas lose digits, overflow or divide by zero.

use std::f64::consts::PI;

use bprop::prelude::*;

const ULPS: f64 = 8.0;

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64).to_vec().unwrap()
}

/// The points are repeated to an odd length that is threaded. Each `x` is exact in `f32`.
#[track_caller]
fn agrees(function: fn(&Tensor) -> Tensor, points: &[(f64, f64)]) {
    let (x, expected): (Vec<f64>, Vec<f64>) = points.iter().copied().cycle().take(4099).unzip();
    let x = Tensor::from_vec([x.len()], x);
    for (dtype, epsilon) in [(DType::F32, f64::from(f32::EPSILON)), (DType::F64, f64::EPSILON)] {
        for (got, want) in values(&function(&x.cast(dtype))).into_iter().zip(&expected) {
            assert!((got - want).abs() <= ULPS * epsilon * want.abs(), "{dtype}: {got:e}, not {want:e}");
        }
    }
}

/// The expected values are mpmath's, computed with 50 digits.
#[test]
fn values_are_within_a_few_ulps() {
    agrees(
        |x| x.asin(),
        &[
            (8.673617379884035e-19, 8.673617379884035e-19),
            (-0.5, -std::f64::consts::FRAC_PI_6),
            (0.9999990463256836, 1.5694152587531343),
        ],
    );
    agrees(|x| x.acos(), &[(-1.0, PI), (0.25, 1.318116071652818), (0.9999990463256836, 0.0013810680417624171)]);
    agrees(
        |x| x.sinh(),
        &[(8.673617379884035e-19, 8.673617379884035e-19), (-3.0, -10.017874927409903), (89.0, 2.2448064095871728e38)],
    );
    agrees(|x| x.cosh(), &[(0.0, 1.0), (-3.0, 10.067661995777765), (89.0, 2.2448064095871728e38)]);
    agrees(
        |x| x.asinh(),
        &[
            (8.673617379884035e-19, 8.673617379884035e-19),
            (-3.0, -1.8184464592320668),
            (1.7014118346046923e38, 88.722839111673),
        ],
    );
    agrees(
        |x| x.acosh(),
        &[
            (1.0000009536743164, 0.0013810678222475811),
            (3.0, 1.762747174039086),
            (1.7014118346046923e38, 88.722839111673),
        ],
    );
    agrees(
        |x| x.atanh(),
        &[
            (8.673617379884035e-19, 8.673617379884035e-19),
            (-0.5, -0.5493061443340549),
            (0.9999990463256836, 7.27804515746079),
        ],
    );
    agrees(
        |x| x.logit(),
        &[
            (7.888609052210118e-31, -69.31471805599453),
            (0.5000009536743164, 3.814697265629626e-6),
            (0.875, 1.9459101490553132),
        ],
    );
    agrees(
        |x| x.erfinv(),
        &[
            (8.673617379884035e-19, 7.686793263128236e-19),
            (-0.5, -0.4769362762044699),
            (0.9999998807907104, 3.7439211627767994),
        ],
    );
    agrees(
        |x| x.digamma(),
        &[(-2.25, 4.158583564657972), (1.4609375, -0.0006724023902428804), (1.2676506002282294e30, 69.31471805599453)],
    );
    agrees(
        |x| x.polygamma(1),
        &[(-2.25, 19.37941051186914), (9.5367431640625e-7, 1099511627777.645), (4096.0, 0.00024417042974770686)],
    );
    agrees(
        |x| x.polygamma(4),
        &[(-2.25, 24481.479910902563), (0.5, -771.4742498266672), (64.0, -3.6894923384141876e-7)],
    );
    agrees(|x| x.sinc(), &[(0.0, 1.0), (-0.25, 0.9003163161571061), (1024.5, 0.0003106977903209279)]);
    agrees(
        |x| SincDerivative { order: 1 }.call(x),
        &[(9.313225746154785e-10, -3.0639284604195997e-9), (-0.5, 1.2732395447351628), (7.25, -0.09324984703092876)],
    );
    agrees(
        |x| SincDerivative { order: 4 }.call(x),
        &[(0.0, 19.481818206800487), (-1.125, -17.012944894440647), (7.25, -3.479368858714642)],
    );
    agrees(|x| x.bessel_i0(), &[(0.0, 1.0), (-7.5, 268.16131151518937), (91.0, 1.3892714060989622e38)]);
    agrees(
        |x| x.bessel_i1(),
        &[(8.673617379884035e-19, 4.336808689942018e-19), (-7.5, -249.58436542268814), (91.0, 1.3816168414593216e38)],
    );
    agrees(
        |x| x.bessel_i0e(),
        &[(0.125, 0.885947524030331), (-8.0, 0.14343178185685032), (1.2676506002282294e30, 3.5433192415850874e-16)],
    );
    agrees(
        |x| x.bessel_i1e(),
        &[(0.125, 0.05526385324160324), (-8.0, -0.13414249329269817), (1.2676506002282294e30, 3.5433192415850874e-16)],
    );
    agrees(
        |x| BesselIn { order: 2, scaled: true }.call(x),
        &[(9.5367431640625e-7, 1.136867293014591e-13), (-7.5, 0.11150484033111438), (800.0, 0.014071699692352866)],
    );
    agrees(
        |x| BesselIn { order: 5, scaled: false }.call(x),
        &[(0.125, 7.95246142823288e-9), (-20.0, -23018392.21341367), (30.0, 512151465476.935)],
    );
}

fn derivative(function: fn(&Tensor) -> Tensor, order: usize, x: &Tensor) -> Tensor {
    if order == 0 { function(x) } else { grad(|x: &Tensor| derivative(function, order - 1, x).sum())(x).unwrap() }
}

#[test]
fn removable_singularities_are_smooth_to_high_order() {
    let zero = Tensor::scalar(0.0);
    let sinc = [1.0, 0.0, -PI * PI / 3.0, 0.0, PI.powi(4) / 5.0];
    let bessel = [0.0, 0.5, 0.0, 0.375, 0.0];
    for order in 0..5 {
        assert!((values(&derivative(|x| x.sinc(), order, &zero))[0] - sinc[order]).abs() < 1e-13, "order {order}");
        assert!(
            (values(&derivative(|x| x.bessel_i1(), order, &zero))[0] - bessel[order]).abs() < 1e-15,
            "order {order}"
        );
    }
}

#[test]
fn derivatives_stay_finite_at_huge_arguments() {
    let functions: [fn(&Tensor) -> Tensor; 12] = [
        |x| x.gelu(),
        |x| x.fast_gelu(),
        |x| x.silu(),
        |x| x.mish(),
        |x| x.softplus(),
        |x| x.log_sigmoid(),
        |x| x.sigmoid(),
        |x| x.selu(),
        |x| x.celu(0.5),
        |x| x.asinh(),
        |x| x.erf(),
        |x| x.bessel_i1e(),
    ];
    let x = Tensor::from_vec([4], vec![-3e38f32, -100.0, 100.0, 3e38]);
    for (index, function) in functions.into_iter().enumerate() {
        for order in 0..3 {
            let found = values(&derivative(function, order, &x));
            assert!(found.iter().all(|value| value.is_finite()), "function {index}, order {order}: {found:?}");
        }
    }
}

#[test]
fn rounding_takes_any_number_of_places() {
    let x = Tensor::from_vec([3], vec![-1250.0, 0.125, 1e300]);
    assert_eq!(values(&x.round_to(2)), [-1250.0, 0.12, 1e300]);
    assert_eq!(values(&x.round_to(-2))[..2], [-1200.0, 0.0]);
    assert_eq!(values(&x.round_to(i64::MAX)), values(&x));
    assert_eq!(values(&x.round_to(i64::MIN)), [0.0; 3]);
}

#[test]
fn integers_are_whole_and_finite() {
    let x = Tensor::from_vec([2], vec![-25, i64::MAX - 1]);
    for same in [x.floor(), x.ceil(), x.trunc(), x.round_to(3), x.nan_to_num()] {
        assert_eq!(same.to_vec::<i64>().unwrap(), [-25, i64::MAX - 1]);
    }
    assert_eq!(values(&x.round_to(-1))[0], -20.0);
    assert_eq!([x.is_nan(), x.is_inf(), x.is_finite()].map(|found| values(&found)), [[0.0; 2], [0.0; 2], [1.0; 2]]);
}

#[test]
fn an_order_that_is_too_high_is_refused() {
    let error = Tensor::scalar(1.0).polygamma(171).item::<f64>().unwrap_err();
    assert!(error.to_string().contains("at most 170"), "{error}");
}
