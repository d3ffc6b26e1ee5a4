//! Reductions, scans and sorts along every axis, against one lane at a time.

use bprop::ndarray::{Array3, ArrayD, Axis, IxDyn};
use bprop::prelude::*;
use fastrand::Rng;

/// Long runs, tall slabs, wide rows and many short runs.
const SHAPES: [[usize; 3]; 3] = [[1, 70_001, 1], [2, 14_003, 5], [3, 67, 331]];

/// Small integers, which tie often and add up exactly.
fn integers(shape: [usize; 3]) -> (Array3<f64>, Tensor) {
    let mut rng = Rng::with_seed(1);
    let values = Array3::from_shape_simple_fn(shape, || rng.i64(-5000..5000) as f64);
    let tensor = Tensor::from_vec(shape, values.iter().copied().collect());
    (values, tensor)
}

fn array(tensor: &Tensor) -> ArrayD<f64> {
    ArrayD::from_shape_vec(IxDyn(&tensor.shape()), tensor.cast(DType::F64).to_vec().unwrap()).unwrap()
}

/// Compares each lane of `apply`'s result with `reference` of that lane, along every axis that has several elements.
fn check_lanes(apply: impl Fn(&Tensor, i64) -> Tensor, reference: impl Fn(Vec<f64>) -> Vec<f64>) {
    for (shape, dtype) in SHAPES.into_iter().zip([DType::I64, DType::F32, DType::F64]) {
        let (values, x) = integers(shape);
        for axis in (0..3).filter(|&axis| shape[axis] > 1) {
            let found = array(&apply(&x.cast(dtype), axis as i64));
            assert_eq!(found.lanes(Axis(axis)).into_iter().len(), values.len() / shape[axis]);
            for (found, lane) in found.lanes(Axis(axis)).into_iter().zip(values.lanes(Axis(axis))) {
                assert!(found.to_vec() == reference(lane.to_vec()), "axis {axis} of {dtype}{shape:?}");
            }
        }
    }
}

fn largest(lane: impl IntoIterator<Item = f64>) -> f64 {
    lane.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// The positions of a lane in descending order of their values.
fn descending(lane: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..lane.len()).collect();
    order.sort_by(|&a, &b| lane[b].total_cmp(&lane[a]));
    order.into_iter().map(|position| position as f64).collect()
}

#[test]
fn maximum_along_one_axis() {
    check_lanes(|x, axis| x.max_keeping(axis), |lane| vec![largest(lane)]);
}

#[test]
fn maximum_over_axes_that_are_apart() {
    let (values, x) = integers([37, 5, 401]);
    let expected: Vec<f64> = values.axis_iter(Axis(1)).map(|plane| largest(plane.iter().copied())).collect();
    assert_eq!(x.max_over([0, 2]).to_vec::<f64>().unwrap(), expected);
}

#[test]
fn position_of_the_first_minimum() {
    let first_least = |lane: Vec<f64>| (0..lane.len()).min_by(|&a, &b| lane[a].total_cmp(&lane[b])).unwrap();
    check_lanes(|x, axis| ArgMinWithValue { axis, keep_dims: true }.call(x).0, |lane| vec![first_least(lane) as f64]);
}

#[test]
fn running_sum_from_the_far_end() {
    let sums_after = |mut lane: Vec<f64>| {
        lane.iter_mut().rev().fold(0.0, |sum, value| sum + std::mem::replace(value, sum));
        lane
    };
    check_lanes(|x, axis| CumSum { axis, exclusive: true, reverse: true }.call(x), sums_after);
}

#[test]
fn running_maximum_takes_the_latest_tie() {
    let latest_best = |lane: Vec<f64>| {
        let step = |best: &mut usize, at| {
            *best = if lane[at] >= lane[*best] { at } else { *best };
            Some(*best as f64)
        };
        (0..lane.len()).scan(0, step).collect()
    };
    check_lanes(|x, axis| x.cummax(axis).1, latest_best);
}

#[test]
fn sorting_is_stable() {
    check_lanes(|x, axis| x.sort_descending(axis).1, |lane| descending(&lane));
}

#[test]
fn top_k_is_the_start_of_the_sorted_row() {
    let (values, x) = integers([1, 3, 5003]);
    for k in [1, 40, 3000] {
        let expected: Vec<f64> =
            values.rows().into_iter().flat_map(|row| descending(&row.to_vec())[..k].to_vec()).collect();
        assert!(array(&x.cast(DType::I32).top_k(k).1).iter().eq(&expected), "k = {k}");
    }
}

#[test]
fn nan_is_the_extreme_at_both_ends() {
    let mut values: Vec<f32> = (0..100).map(|at| at as f32).collect();
    (values[41], values[77]) = (-f32::NAN, f32::NAN);
    let x = Tensor::from_vec([100], values);
    assert!([x.max(), x.min()].iter().all(|extreme| extreme.item::<f32>().unwrap().is_nan()));
    assert_eq!([x.argmax(0), x.argmin(0)].map(|index| index.item::<i32>().unwrap()), [41, 41]);
    assert_eq!(x.top_k(3).1.to_vec::<i32>().unwrap(), [41, 77, 99]);
}

#[test]
fn equal_elements_have_no_deviation_and_no_gradient() {
    let (std, gradient) = value_and_grad(|x: &Tensor| x.std_mean().0)(&Tensor::full(DType::F64, [3], 0.1)).unwrap();
    assert_eq!((std.item::<f64>().unwrap(), gradient.to_vec::<f64>().unwrap()), (0.0, vec![0.0; 3]));
}
