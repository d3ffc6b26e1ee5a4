//! The methods that stand for a call or two of primitives.

use bprop::ErrorKind::Value;
use bprop::ndarray::{Array3, NewAxis, s};
use bprop::v2::prelude::*;

use crate::support::*;

fn matrix() -> Tensor {
    Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
}

#[test]
fn a_slice_is_that_of_ndarray() {
    let array = Array3::from_shape_fn((3, 6, 4), |(i, j, k)| (100 * i + 10 * j + k) as f64);
    macro_rules! compare {
        ($($slice:expr),*) => {$(
            let (found, expected) = (Tensor::from(array.clone()).sliced($slice), array.slice($slice));
            assert_eq!((&found.shape()[..], values(&found)), (expected.shape(), expected.iter().copied().collect()));
        )*};
    }
    compare!(s![-1, 1..5;-2, ..], s![..;2, NewAxis, -4..=-2, 0], s![1.., 2..2;-1, ..-1;-1], s![0, 0, 0]);
}

#[test]
fn one_product_takes_vectors_matrices_and_stacks() {
    let (row, stack) = (Tensor::from([1.0, 0.0, -1.0]), Tensor::stack([matrix(), -matrix()], 0));
    assert_gives(|x: &Tensor| (x.matmul(&row), row.matmul(x.t()), row.dot(x.get(0))), &matrix(), &[-2.0; 5]);
    assert_gives(|x: &Tensor| (x.matmul(&row), row.matmul(x.t())), &stack, &[-2.0, -2.0, 2.0, 2.0].repeat(2));
    assert_gives(|x: &Tensor| grad(|x: &Tensor| x.matmul(&row).sum())(x), &matrix(), &[1.0, 0.0, -1.0].repeat(2));
    assert_gives(|x: &Tensor| vmap(|own: &Tensor| matrix().matmul(own))(x), &matrix(), &[14.0, 32.0, 32.0, 77.0]);
    let shapes =
        [stack.matmul(&row), stack.matmul(matrix().t()), row.dot(&row), row.outer(matrix())].map(|y| y.shape());
    assert_eq!(shapes, [&[2, 2][..], &[2, 2, 2], &[], &[3, 2, 3]].map(Shape::from));
    assert_fails(|x: &Tensor| x.matmul(x), &matrix(), Value, &["MatMul", "3 and 2 differ", file!()]);
    assert_fails(|x: &Tensor| x.t().matmul(&row), &matrix(), Value, &["MatMul", "2 and 3 differ", file!()]);
}

#[test]
fn a_system_takes_a_vector() {
    let (a, b) = (Tensor::from([[2.0, 1.0], [0.0, 4.0]]), Tensor::from([4.0, 8.0]));
    assert_gives(|b: &Tensor| a.solve(b), &b, &[1.0, 2.0]);
    assert_fails(|b: &Tensor| a.solve(b.narrow(0, 0, 1)), &b, Value, &["MatrixSolve", "right-hand side"]);
}

#[test]
fn a_line_search_goes_on_past_a_matrix_that_is_not_positive_definite() {
    let factor = |step: &Tensor| (Tensor::eye(DType::F64, 2) * (4.0 - step)).try_cholesky();
    let shortened = |step: &Tensor| while_loop(step, |step| factor(step).1.logical_not(), |step| step * 0.5);
    assert_gives(shortened, &scalar(24.0), &[3.0]);
    let slopes = |steps: &Tensor| vmap(value_and_grad(|step: &Tensor| factor(step).0.sum()))(steps);
    assert_gives(slopes, &Tensor::from([0.0, 5.0]), &[4.0, 2.0, -0.5, 0.0]);
}

#[test]
fn integer_indices_have_a_shape_while_tracing_and_a_mask_has_none() {
    let picks = [Tensor::from([1i64, -2]), Tensor::from([2i32])];
    assert_gives(|x: &Tensor| x.index(&picks) * x.index(&picks).size() as f64, &matrix(), &[12.0, 6.0]);
    let squares = |x: &Tensor| x.index(&[x.greater(4.5)]).square().sum();
    assert_gives(|x: &Tensor| grad(squares)(x), &matrix(), &[0.0, 0.0, 0.0, 0.0, 10.0, 12.0]);
}

#[test]
fn a_clamp_keeps_nan_and_the_gradient_at_its_bounds() {
    let x = Tensor::from([-1.0, 0.0, 0.5, 1.0, 2.0, f64::NAN]);
    let both = |x: &Tensor| jvp(|x: &Tensor| x.clamp(0.0, 1.0), x, &x.ones_like());
    assert_gives(both, &x, &[0.0, 0.0, 0.5, 1.0, 1.0, f64::NAN, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0]);
}

#[test]
fn axes_move_and_those_out_of_range_are_refused() {
    let x = Tensor::zeros(DType::F32, [2, 3, 4]);
    let shapes = [x.swap_axes(0, -1), x.move_axis(0, -1), x.index_axis(-2, -1), x.var_over([0, 2])].map(|y| y.shape());
    assert_eq!(shapes, [&[4, 3, 2][..], &[3, 4, 2], &[2, 4], &[3]].map(Shape::from));
    assert_gives(
        |x: &Tensor| (x.shifted(1, -1), x.shifted(0, 7).sum()),
        &matrix(),
        &[2.0, 3.0, 0.0, 5.0, 6.0, 0.0, 0.0],
    );
    for refused in [x.swap_axes(0, 3), x.narrow(3, 0, 1), x.shifted(3, 1), x.index_axis(3, 0)] {
        assert_refused(refused.meta(), Value, &["axis 3", file!()]);
    }
    assert_refused(x.narrow(0, 1, 2).meta(), Value, &["not inside"]);
    assert_refused(x.get(2).meta(), Value, &["2"]);
}
