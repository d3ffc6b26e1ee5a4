//! Results that are in range although a plain formula's steps are not, in both engines.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use bprop::prelude::*;

const INF: f64 = f64::INFINITY;
const FLOATS: [DType; 2] = [DType::F32, DType::F64];

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64).to_vec().unwrap()
}

fn vector(dtype: DType, x: &[f64]) -> Tensor {
    Tensor::from_vec([x.len()], x.to_vec()).cast(dtype)
}

/// A power of two whose square overflows, and one near the largest float.
fn huge(dtype: DType) -> [f64; 2] {
    if dtype == DType::F32 { [90, 126] } else { [700, 1022] }.map(|power| 2f64.powi(power))
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &[f64]) {
    let (tolerance, all) = (if found.dtype() == DType::F32 { 2e-5 } else { 1e-10 }, values(found));
    let is_close = |(found, want): (&f64, &f64)| found == want || (found / want - 1.0).abs() <= tolerance;
    assert!(all.len() == expected.len() && all.iter().zip(expected).all(is_close), "{all:?}, not {expected:?}");
}

/// Checks the value, and the gradient of its sum.
#[track_caller]
fn gives(function: fn(&Tensor) -> Tensor, x: Tensor, value: &[f64], gradient: &[f64]) {
    let both = move |x: &Tensor| Ok((function(x), grad(|x: &Tensor| function(x).sum())(x)?));
    for found in [both(&x).unwrap(), jit(both)(&x).unwrap()] {
        assert_close(&found.0, value);
        assert_close(&found.1, gradient);
    }
}

fn halves(x: &Tensor, function: fn(&Tensor, &Tensor) -> Tensor) -> Tensor {
    let parts = SplitV { size_splits: vec![x.size() as i64 / 2; 2], split_dim: 0, num_split: 2 }.call(x);
    function(&parts[0], &parts[1])
}

#[test]
fn shares_of_a_sum_of_exponentials_hold_far_from_zero() {
    for dtype in FLOATS {
        let (far, tail) = (-huge(dtype)[0], (-50f64).exp());
        gives(|x| x.logsumexp(0), vector(dtype, &[far; 4]), &[far], &[0.25; 4]);
        gives(|x| x.logsumexp(0), vector(dtype, &[0.0, -50.0]), &[tail], &[1.0, tail]);
        gives(|x| x.logsumexp(0), vector(dtype, &[INF, 1.0, INF]), &[INF], &[0.5, 0.0, 0.5]);
        gives(|x| x.logcumsumexp(0), vector(dtype, &[far; 3]), &[far; 3], &[11.0 / 6.0, 5.0 / 6.0, 1.0 / 3.0]);
        gives(|x| x.logcumsumexp(0), vector(dtype, &[0.0, -50.0]), &[0.0, tail], &[2.0, tail]);
        gives(|x| x.logcumsumexp(0), vector(dtype, &[-INF, 1.0, INF]), &[-INF, 1.0, INF], &[0.0, 1.0, 1.0]);
        let pairs = vector(dtype, &[-INF, INF, -INF, INF]);
        gives(|x| halves(x, |a, b| a.log_add_exp(b)), pairs, &[-INF, INF], &[0.0, 0.5, 0.0, 0.5]);
        assert_close(&vector(dtype, &[0.0, -50.0]).log_softmax(0), &[-tail, -50.0]);
        assert_close(&vector(dtype, &[INF, 1.0, INF]).softmax(0), &[0.5, 0.0, 0.5]);
        assert_close(&vector(dtype, &[0.0, -50.0]).reshape([1, 2]).cross_entropy(Tensor::from([0i32])), &[tail]);
    }
}

#[test]
fn a_long_running_sum_of_exponentials_does_not_drift() {
    let x: Vec<f64> = (0..1 << 15).map(|step| f64::from(step) / f64::from(1 << 25)).collect();
    let last = values(&vector(DType::F32, &x).logcumsumexp(0))[x.len() - 1];
    assert!((last - x.iter().map(|x| x.exp()).sum::<f64>().ln()).abs() < 2e-6, "{last}");
}

#[test]
fn the_slope_of_a_remainder_counts_whole_divisors() {
    let pairs = vector(DType::F64, &[6.0, -6.0, 0.2, 0.2]);
    gives(|x| halves(x, |a, b| a.fmod(b)), pairs, &[6.0 % 0.2, -6.0 % 0.2], &[1.0, 1.0, -29.0, 29.0]);
}

#[test]
fn scaled_bessel_functions_keep_their_slopes() {
    // From mpmath, with 60 digits.
    for x in FLOATS.map(|dtype| vector(dtype, &[-1e7, -11.5, 13.5, 25.5, 34.0])) {
        gives(
            |x| x.bessel_i0e(),
            x.clone(),
            &[1.261566276780e-04, 1.189895130094e-01, 1.096292480194e-01, 7.939852454797e-02, 6.867386860528e-02],
            &[6.307831541594e-12, 5.297347881247e-03, -4.141872728663e-03, -1.572735456032e-03, -1.017564748496e-03],
        );
        gives(
            |x| x.bessel_i1e(),
            x.clone(),
            &[-1.261566213701e-04, -1.136921651282e-01, 1.054873752908e-01, 7.782578909194e-02, 6.765630385679e-02],
            &[-6.307830595419e-12, -4.588927347290e-03, -3.672006922505e-03, -1.479256273064e-03, -9.723265414093e-04],
        );
        gives(
            |x| BesselIn { order: 3, scaled: true }.call(x),
            x.clone(),
            &[-1.261565709075e-04, -7.918191728388e-02, 7.763508233755e-02, 6.632860617589e-02, 6.004523491261e-02],
            &[-6.307823026024e-12, -6.211070664574e-04, -8.858341399161e-04, -8.374305185736e-04, -6.492578500193e-04],
        );
    }
}

#[test]
fn a_derivative_of_digamma_outlives_its_powers() {
    assert_close(&Tensor::scalar(1e4).polygamma(100), &[-9.379363201544e-245]);
}

#[test]
fn a_clamp_too_fine_for_the_dtype_still_bounds_a_logit() {
    let end = (1e30f64).ln();
    for dtype in FLOATS {
        gives(|x| x.logit_clamped(1e-30), vector(dtype, &[0.0, 1.0]), &[-end, end], &[0.0, 0.0]);
    }
}

#[test]
fn a_flat_rectifier_is_zero_at_minus_infinity() {
    gives(|x| x.leaky_relu(0.0), vector(DType::F64, &[-INF, 2.0]), &[0.0, 2.0], &[0.0, 1.0]);
    gives(|x| x.prelu(Tensor::from([0.0])), vector(DType::F64, &[-INF, 2.0]), &[0.0, 2.0], &[0.0, 1.0]);
}

#[test]
fn a_certain_and_right_prediction_costs_nothing() {
    let loss = |x: &Tensor| {
        let (target, weight) = (Tensor::from([0.0, 1.0, 1.0, 0.0]), Tensor::from([1.0, 1.0, 1.0, 0.0]));
        BCEWithLogitsLoss { reduction: LossReduction::Sum }.call((x, target, weight, Tensor::from([2.0])))
    };
    gives(loss, Tensor::from([-INF, INF, 0.0, INF]), &[2.0 * LN_2], &[0.0, 0.0, -1.0, 0.0]);
    let pair = Tensor::from([INF, 1.0]);
    gives(|x| halves(x, |a, b| SoftMarginLoss::default().call((a, b))), pair, &[0.0], &[0.0, 0.0]);
    let loss = |x: &Tensor| x.reshape([2, 2]).nll_loss(Tensor::from([0i32, 1]), Tensor::from([0.0, 1.0])).0;
    gives(loss, Tensor::from([-INF, 0.0, -1.0, -2.0]), &[2.0], &[0.0, 0.0, 0.0, -1.0]);
    let loss = |x: &Tensor| BinaryCrossEntropy::default().call((x, x.zeros_like()));
    gives(loss, Tensor::from([1e-10f32]), &[0.99e-10], &[1.0]);
}

#[test]
fn a_mean_outlives_its_sum() {
    for dtype in FLOATS {
        let top = huge(dtype)[1];
        let x = vector(dtype, &[3.0 * top, 2.0 * top]);
        gives(|x| x.mean(), x.clone(), &[2.5 * top], &[0.5; 2]);
        gives(|x| x.l1_loss(x.zeros_like()), x.clone(), &[2.5 * top], &[0.5; 2]);
        gives(|x| x.std_mean().0, x.clone(), &[FRAC_1_SQRT_2 * top], &[FRAC_1_SQRT_2, -FRAC_1_SQRT_2]);
        // These are added by slices, and by rows inside a fused group.
        assert_close(&x.broadcast_to([4096, 2]).mean_over(1), &[2.5 * top; 4096]);
        gives(|x| x - x.reshape([1, 2]).mean_keeping(1), x, &[0.5 * top, -0.5 * top], &[0.0; 2]);
        let root = 2.0 * top.sqrt();
        gives(|x| x.mse_loss(x.zeros_like()), vector(dtype, &[root, 0.0]), &[2.0 * top], &[root, 0.0]);
        gives(|x| x.l2_loss(), vector(dtype, &[root]), &[2.0 * top], &[root]);
    }
    assert_close(&Tensor::from([f32::from_bits(1); 2]).mean(), &[2f64.powi(-149)]);
    assert_close(&Tensor::from([1e8f32, 1.0, -1e8]).broadcast_to([4096, 3]).sum_over(1), &[1.0; 4096]);
}

#[test]
fn a_deviation_holds_between_neighbouring_floats() {
    let x = Tensor::from([1.0, 1.0 + f32::EPSILON]);
    gives(|x| x.std_mean().0, x, &[FRAC_1_SQRT_2 * f64::from(f32::EPSILON)], &[-FRAC_1_SQRT_2, FRAC_1_SQRT_2]);
}

#[test]
fn a_norm_outlives_its_powers() {
    fn norm(x: &Tensor, p: usize) -> Tensor {
        LpNorm { p, epsilon: 0.0, ..LpNorm::new(0) }.call(x)
    }
    for dtype in FLOATS {
        for size in [huge(dtype)[0], huge(dtype)[0].recip()] {
            let (x, high) = (vector(dtype, &[3.0 * size, -4.0 * size]), 4.0 * (1.0 + 0.75f64.powi(20)).powf(0.05));
            gives(|x| norm(x, 2), x.clone(), &[5.0 * size], &[0.6, -0.8]);
            gives(|x| norm(x, 2).log(), x.clone(), &[(5.0 * size).ln()], &[0.12 / size, -0.16 / size]);
            gives(|x| norm(x, 20), x.clone(), &[high * size], &[(3.0 / high).powi(19), -(4.0 / high).powi(19)]);
            let direction = |x: &Tensor| L2Normalize { axis: 0, epsilon: 0.0 }.call(x);
            gives(direction, x, &[0.6, -0.8], &[0.224 / size, 0.168 / size]);
        }
        gives(|x| norm(x, 2), vector(dtype, &[-INF, 1.0]), &[INF], &[-1.0, 0.0]);
    }
}

#[test]
fn a_product_outlives_its_steps() {
    for dtype in FLOATS {
        for big in [huge(dtype)[0], huge(dtype)[0].recip()] {
            let (x, small) = (vector(dtype, &[big, big, 3.0, 1.0 / big, 1.0 / big]), 3.0 / big);
            gives(|x| x.prod(), x.clone(), &[3.0], &[small, small, 1.0, 3.0 * big, 3.0 * big]);
            assert_eq!(values(&x.cumprod(0))[3..], [3.0 * big, 3.0]);
            gives(|x| x.prod(), vector(dtype, &[big, big, 0.0, 1.0 / big]), &[0.0], &[0.0, 0.0, big, 0.0]);
            let columns = vector(dtype, &[big, 1.0, big, 2.0, 1.0 / big, 3.0]).reshape([3, 2]);
            assert_close(&columns.prod_over(0), &[big, 6.0]);
        }
    }
}

/// With no epsilon, scaling `x` changes no result, and divides its gradient. Only the first image or channel is scaled.
#[test]
fn normalisations_do_not_depend_on_scale() {
    type Norm = fn(&Tensor, &Tensor) -> Tensor;
    let norms: [(Norm, [usize; 4]); 4] = [
        (|x, w| x.layer_norm(w, w, 0.0).0, [3, 1, 1, 1]),
        (|x, w| x.rms_norm(w, 0.0).0, [3, 1, 1, 1]),
        (|x, w| GroupNorm { num_groups: 1, eps: 0.0 }.call((x, w, w)).0, [3, 1, 1, 1]),
        (|x, w| BatchNorm { is_training: true, epsilon: 0.0 }.call((x, w, w, w, w)).0, [1, 3, 1, 1]),
    ];
    let [x, w, dy] = [Sample::floats([3, 3, 7, 3]), Sample::floats([3]), Sample::floats([3, 3, 7, 3])];
    for ((index, (norm, shape)), dtype) in
        norms.into_iter().enumerate().flat_map(|norm| FLOATS.map(|dtype| (norm, dtype)))
    {
        let [x, w, dy] = [&x, &w, &dy].map(|input| input.cast(dtype));
        let results = |size: f64| {
            let scale = vector(dtype, &[size, 1.0, 1.0]).reshape(shape);
            let first = |x: &Tensor| {
                grad(|(x, w): &(Tensor, Tensor)| (norm(&(x * &scale), w) * &dy).sum())(&(x.clone(), w.clone()))
            };
            let (dx, dw) = first(&x).unwrap();
            [norm(&(&x * &scale), &w), dx, dw]
        };
        for size in [huge(dtype)[0], huge(dtype)[0].recip(), huge(dtype)[1] / 64.0] {
            for (found, expected) in results(size).iter().zip(results(1.0)) {
                let error = values(&((found - &expected).abs().max() / expected.abs().max()))[0];
                assert!(
                    error < if dtype == DType::F32 { 1e-5 } else { 1e-13 },
                    "norm {index}, {dtype}, {size:e}: {error}"
                );
            }
        }
    }
}

#[test]
fn huge_inputs_have_their_moments() {
    for dtype in FLOATS {
        let ([big, top], one) = (huge(dtype), Tensor::ones(dtype, [3]));
        let (y, mean, variance) = vector(dtype, &[3.1 * top; 3]).layer_norm(&one, &one, 1e-5);
        assert_close(&Concat { axis: 0 }.call([y, mean, variance]), &[1.0, 1.0, 1.0, 3.1 * top, 0.0]);
        let x = vector(dtype, &[big, -big]);
        gives(|x| x.rms_norm(x.ones_like(), 1e-6).1.log(), x.clone(), &[-big.ln()], &[-0.5 / big, 0.5 / big]);
        let local = |x: &Tensor| x.reshape([1, 2, 1, 1]).local_response_norm(1usize, 1.0, 1.0, 0.5);
        gives(local, x, &[FRAC_1_SQRT_2, -FRAC_1_SQRT_2], &[FRAC_1_SQRT_2 / big; 2]);
    }
}
