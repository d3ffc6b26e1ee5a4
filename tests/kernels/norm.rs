//! The normalisations against their formulas.

use bprop::prelude::*;

use crate::twins::assert_twins;

const EPSILON: f64 = 1e-5;

fn standardize(x: &Tensor, axes: &[i64]) -> Tensor {
    let mean = |values: &Tensor| ReduceMean { axis: axes.into(), keep_dims: true }.call::<Tensor>(values);
    let deviation = x - mean(x);
    &deviation / (mean(&deviation.square()) + EPSILON).sqrt()
}

/// `x`, whose mean dwarfs its spread, and two parameters, all in `f32`.
fn inputs(x: &[usize], parameter: &[usize]) -> [Tensor; 3] {
    [Sample::floats(x) + 3000.0, Sample::floats(parameter), Sample::floats(parameter)]
        .map(|input| input.cast(DType::F32))
}

fn per_channel(values: &Tensor) -> Tensor {
    values.reshape([-1, 1, 1])
}

#[test]
fn layer_norm_matches_its_formula() {
    for (shape, first, params) in
        [([67, 9, 131], 2, 2), ([67, 9, 131], 1, 2), ([67, 9, 131], 2, 1), ([999, 9, 5], 2, 2)]
    {
        let norm = LayerNorm { begin_norm_axis: first, begin_params_axis: params as i64, epsilon: EPSILON };
        let twin = |t: &[Tensor]| standardize(&t[0], &(first..3).collect::<Vec<_>>()) * &t[1] + &t[2];
        assert_twins(|t| norm.call((&t[0], &t[1], &t[2])).0, twin, &inputs(&shape, &shape[params..]));
    }
}

#[test]
fn rms_norm_matches_its_formula() {
    let twin = |t: &[Tensor]| &t[0] / (t[0].square().sum_keeping(1) / 1043.0 + EPSILON).sqrt() * &t[1];
    let inputs = [Sample::floats([71, 1043]), Sample::floats([1043])];
    assert_twins(|t| t[0].rms_norm(&t[1], EPSILON).0, twin, &inputs);
}

#[test]
fn batch_norm_matches_its_formula() {
    for shape in [[5, 13, 37, 31], [701, 23, 3, 1]] {
        let [x, scale, bias] = inputs(&shape, &shape[1..2]);
        let (mean, variance) = (&bias + 3000.0, scale.square() + 0.5);
        let twin = |t: &[Tensor]| standardize(&t[0], &[0, 2, 3]) * per_channel(&t[1]) + per_channel(&t[2]);
        let all = [x, scale, bias, mean, variance];
        assert_twins(|t| t[0].batch_norm(&t[1], &t[2], &all[3], &all[4], true).0, twin, &all[..3]);

        let twin = |t: &[Tensor]| {
            (&t[0] - per_channel(&t[3])) * per_channel(&(&t[1] / (&t[4] + EPSILON).sqrt())) + per_channel(&t[2])
        };
        assert_twins(|t| t[0].batch_norm(&t[1], &t[2], &t[3], &t[4], false).0, twin, &all);
    }
}

#[test]
fn batch_norm_recovers_from_a_first_centre_far_from_the_mean() {
    let mut x = Sample::floats([60_001]).to_vec::<f64>().unwrap();
    x.iter_mut().step_by((60_001 / 16) | 1).for_each(|outlier| *outlier = 1e4);
    let (x, one) = (Tensor::from_vec([1, 1, 1, 60_001], x).cast(DType::F32), Tensor::ones(DType::F32, [1]));
    assert_twins(|t| t[0].batch_norm(&one, &one, &one, &one, true).0, |t| standardize(&t[0], &[3]) + 1.0, &[x]);
}

#[test]
fn group_norm_matches_its_formula() {
    for shape in [[5, 15, 37, 31], [701, 15, 3, 1]] {
        let twin = |t: &[Tensor]| {
            standardize(&t[0].reshape([shape[0] as i64, 3, -1]), &[2]).reshape(shape) * per_channel(&t[1])
                + per_channel(&t[2])
        };
        assert_twins(|t| t[0].group_norm(&t[1], &t[2], 3usize).0, twin, &inputs(&shape, &[15]));
    }
}

#[test]
fn local_response_norm_matches_its_formula() {
    let near = |index: usize| f64::from((index / 11).abs_diff(index % 11) <= 2);
    let band = Tensor::from_vec([11, 11], (0..121).map(near).collect());
    let twin = |t: &[Tensor]| {
        let sums: Tensor = BatchMatMul::default().call((&band, t[0].square().reshape([3, 11, -1])));
        &t[0] / (1.0 + 0.3 * sums.reshape(t[0].shape())).sqrt()
    };
    assert_twins(|t| t[0].local_response_norm(2usize, 1.0, 0.3, 0.5), twin, &[Sample::floats([3, 11, 37, 31])]);
}
