//! The softmax kernels on rows, columns and strips.

use bprop::prelude::*;

/// Softmax, its logarithm and their gradients for one line.
fn reference(x: &[f64], dy: &[f64]) -> [Vec<f64>; 4] {
    let total: f64 = x.iter().map(|x| x.exp()).sum();
    let y: Vec<f64> = x.iter().map(|x| x.exp() / total).collect();
    let (mean, sum) = (y.iter().zip(dy).map(|(y, dy)| y * dy).sum::<f64>(), dy.iter().sum::<f64>());
    let each = |f: &dyn Fn(f64, f64) -> f64| y.iter().zip(dy).map(|(&y, &dy)| f(y, dy)).collect();
    [each(&|y, _| y), each(&|y, _| y.ln()), each(&|y, dy| y * (dy - mean)), each(&|y, dy| dy - y * sum)]
}

fn computed(x: &Tensor, dy: &Tensor) -> [Vec<f64>; 4] {
    let (y, log) = (x.softmax(1), x.log_softmax(1));
    let gradients = (SoftmaxGrad { axis: 1 }.call((&y, dy)), LogSoftmaxGrad { axis: 1 }.call((&log, dy)));
    [y, log, gradients.0, gradients.1].map(|tensor| tensor.cast(DType::F64).to_vec().unwrap())
}

#[test]
fn softmax_matches_a_plain_loop_in_every_layout() {
    let mut random = fastrand::Rng::with_seed(3);
    for shape @ [outer, length, inner] in [[7001, 3, 1], [131, 133, 1], [1, 20011, 1], [501, 7, 5], [2, 131, 259]] {
        let mut draw = || (0..outer * length * inner).map(|_| f64::from(random.f32() * 8.0 - 4.0)).collect::<Vec<_>>();
        let (x, dy) = (draw(), draw());
        for (dtype, tolerance) in [(DType::F32, 2e-6), (DType::F64, 1e-12)] {
            let tensor = |values: &[f64]| Tensor::from_vec(shape, values.to_vec()).cast(dtype);
            let found = computed(&tensor(&x), &tensor(&dy));
            for first in (0..outer * inner).map(|line| line / inner * length * inner + line % inner) {
                let line = |all: &[f64]| all[first..].iter().step_by(inner).take(length).copied().collect::<Vec<_>>();
                for (found, expected) in found.iter().zip(reference(&line(&x), &line(&dy))) {
                    let close = |(got, want): (&f64, f64)| (got - want).abs() <= tolerance * (2.0 + want.abs());
                    assert!(line(found).iter().zip(expected).all(close), "{dtype}{shape:?} from {first}");
                }
            }
        }
    }
}
