//! Element-wise primitives with several outputs, and what `kernel` offers to any kernel.

use bprop::ndarray::{Array2, s};
use bprop::v2::kernel::{add_matrix_product, matrix_product, parallel_sum, with_scratch};
use bprop::v2::prelude::*;

use crate::values;

/// The polar coordinates of a point, and whether it lies to the left.
#[primitive(inputs(x, y), outputs(radius, angle, is_left), domain(y = 0.5..2.0))]
struct Polar;

#[forward]
impl Polar {
    fn element<T: Real>(x: T, y: T) -> (T, T, bool) {
        (x.hypot(y), y.atan2(x), x < T::ZERO)
    }
}

#[bprop("Polar")]
fn polar(x: Node, y: Node, out: (Node, Node, Node), dout: (Node, Node, Node)) -> Grads {
    let (outward, around) = (dout.0 / out.0, dout.1 / out.0.square());
    Grads { x: outward * x - around * y, y: outward * y + around * x }
}

#[test]
fn several_outputs_are_checked_and_fused() -> Result<()> {
    bprop::check(Polar)?;
    let fused = |x: &Tensor| {
        let (radius, angle, is_left) = (x * 2.0).polar(x.mean_keeping(-1).exp());
        (is_left.select(&radius, -&angle).sum_over(-1), angle, x.sum_keeping(-1).polar(1.0).1 + x)
    };
    let plain = |x: &Tensor| {
        let (a, b) = (x * 2.0, x.mean_keeping(-1).exp());
        let (radius, angle) = (a.hypot(&b), b.atan2(&a));
        (a.less(0.0).select(&radius, -&angle).sum_over(-1), angle, Tensor::scalar(1.0).atan2(x.sum_keeping(-1)) + x)
    };
    for shape in [[0, 3], [1, 1], [3, 2], [5, 33], [300, 129]] {
        let x = Sample::floats(shape);
        for found in [fused(&x), jit(fused)(&x)?] {
            let [found, expected] =
                [found, plain(&x)].map(|all| all.tensors().into_iter().flat_map(values).collect::<Vec<_>>());
            assert!(
                found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10),
                "{shape:?}"
            );
        }
    }
    let plan = bprop::inspect::draw(
        |x: &Tensor| x.sin().polar(x).0.cos(),
        &Sample::floats([64]),
        bprop::inspect::Stage::Fused,
    )?;
    assert_eq!(plan.to_string().matches("fused").count(), 1, "{plan}");
    Ok(())
}

#[test]
fn the_new_functions_of_floats_agree_with_the_standard_library() {
    fn all<T: Real>(x: T) -> Vec<f64> {
        let size = x.abs();
        let found =
            [x.powi(5), x.powi(-2), x.powi(0), x.sign(), x.exp2(), x.sinh(), x.cosh(), size.log2(), size.log10()];
        let more =
            [x.cbrt(), x.asinh(), x.tanh().asin(), x.tanh().acos(), (size + T::of(2.0)).acosh(), [x, x].iter().sum()];
        found.into_iter().chain(more).map(T::to_f64).collect()
    }
    for x in [-710.0f64, -25.0, -3.5, -1e-9, 1e-30, 0.25, 19.0, 21.0, 300.0] {
        let size = x.abs();
        let expected =
            [x.powi(5), x.powi(-2), 1.0, x.signum(), x.exp2(), x.sinh(), x.cosh(), size.log2(), size.log10()];
        let more = [x.cbrt(), x.asinh(), x.tanh().asin(), x.tanh().acos(), (size + 2.0).acosh(), 2.0 * x];
        for (at, (found, expected)) in all(x).into_iter().zip(expected.into_iter().chain(more)).enumerate() {
            assert!(
                (found - expected).abs() <= 1e-13 * expected.abs(),
                "function {at} of {x}: {found}, not {expected}"
            );
        }
    }
    assert_eq!(
        [RealExt::gamma(5.0f32), RealExt::lgamma(1.0), RealExt::sinh(f32::INFINITY), RealExt::atanh(0.0)],
        [24.0, 0.0, f32::INFINITY, 0.0]
    );
}

#[test]
fn products_take_any_strides_and_refuse_other_shapes() -> Result<()> {
    let a = Array2::from_shape_fn((7, 10), |(row, column)| (row * 3 + column) as f32 - 9.0);
    let (b, mut c) = (a.slice(s![..;-1, ..;2]), Array2::from_elem((5, 10), f32::NAN));
    matrix_product(c.view_mut().reversed_axes(), a.t(), b)?;
    add_matrix_product(c.view_mut(), b.t(), a.view())?;
    assert_eq!(c, b.t().dot(&a) * 2.0);
    assert!(matrix_product(c.view_mut(), a.view(), b).unwrap_err().to_string().contains("cannot have shape [5, 10]"));
    assert_eq!(with_scratch(3, |outer: &mut [f64]| with_scratch(5, |inner: &mut [f32]| outer.len() + inner.len())), 8);
    Ok(())
}

#[test]
fn a_parallel_sum_counts_each_term_once_and_keeps_its_digits() {
    for count in [0, 1, 99, 100, 1001, 2_000_003] {
        let mut total = [1.0f32, 0.0];
        parallel_sum(&mut total, count, 100, |terms, sum| {
            terms.for_each(|at| (sum[0], sum[1]) = (sum[0] + (at % 3) as f32, sum[1] + 0.1))
        });
        assert_eq!(total[0], 1.0 + (0..count).map(|at| at % 3).sum::<usize>() as f32);
        assert!((total[1] - 0.1 * count as f32).abs() <= 1e-6 * count as f32);
    }
}
