use fastrand::Rng;
use ndarray::{Array2, Axis, ShapeBuilder, aview1};

use super::{Kernel, Mode};
use crate::compute::product::in_runs;
use crate::compute::product::tests::check;

#[test]
fn every_size_of_tile() {
    let rng = &mut Rng::with_seed(4);
    for kernel in Kernel::available() {
        for _ in 0..150 {
            let (sizes, tasks) = ([rng.usize(1..20), rng.usize(1..20), rng.usize(1..70)], rng.usize(1..4));
            check::<f32>(rng, sizes, |c, a, b, mode| kernel.product(c, a, b, mode, tasks));
        }
    }
}

/// Small integers sum exactly, so the plain loop's result is the only right one.
#[test]
fn several_blocks_in_each_order() {
    let rng = &mut Rng::with_seed(5);
    for [m, k, n] in [[53, 331, 70], [2, 300, 601], [27, 90, 112], [530, 3, 21]] {
        let [a, b] = [(m, k), (k, n)].map(|shape| Array2::from_shape_simple_fn(shape, || f32::from(rng.i8(-4..=4))));
        let expected = Array2::from_shape_fn((m, n), |(i, j)| a.row(i).dot(&b.column(j)));
        for (kernel, orders) in Kernel::available().flat_map(|kernel| (0..8).map(move |orders| (kernel, orders))) {
            let [a, b, mut c] = [(&a, 1), (&b, 2), (&expected, 4)].map(|(values, bit)| {
                Array2::from_shape_fn(values.dim().set_f(orders & bit != 0), |index| values[index])
            });
            let row: Vec<f32> = (0..n).map(|column| column as f32).collect();
            let (mode, added) = match rng.usize(..3) {
                0 => (Mode::Overwrite, aview1(&[0.0]).insert_axis(Axis(0))),
                1 => (Mode::Accumulate, expected.view()),
                _ => (Mode::AddToRow(&row), aview1(&row).insert_axis(Axis(0))),
            };
            kernel.product(c.view_mut(), a.view(), b.view(), mode, rng.usize(1..4));
            assert!(c == &expected + &added, "{m}x{k}x{n}, {mode:?}, orders {orders}, {} lanes", kernel.lanes);
        }
    }
}

#[test]
fn long_sums_are_accurate_and_the_same_however_they_are_cut() {
    let rng = &mut Rng::with_seed(6);
    let [a, b] = [(11, 5000), (5000, 19)].map(|shape| Array2::from_shape_simple_fn(shape, || rng.f32()));
    let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
    let mut first = None;
    for kernel in Kernel::available() {
        for (tasks, by_columns) in [(1, false), (2, true), (8, false)] {
            let mut c = Array2::zeros(exact.dim().set_f(by_columns));
            kernel.product(c.view_mut(), a.view(), b.view(), Mode::Overwrite, tasks);
            assert!(c.iter().zip(&exact).all(|(&sum, exact)| (f64::from(sum) / exact - 1.0).abs() < 5e-7));
            assert_eq!(*first.get_or_insert(c.clone()), c);
        }
    }
}

#[test]
fn runs_of_terms_add_up() {
    let rng = &mut Rng::with_seed(7);
    for kernel in Kernel::available() {
        for sizes in [[5, 41, 19], [19, 8, 2], [2, 15, 2]] {
            check::<f32>(rng, sizes, |c, a, b, mode| {
                in_runs(c, a, b, mode, 7, |c, a, b, mode| kernel.product(c, a, b, mode, 2));
            });
        }
    }
}
