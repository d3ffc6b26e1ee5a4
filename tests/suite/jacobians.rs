//! `jacobian` and `hessian`.

use bprop::ErrorKind;
use bprop::prelude::*;
use bprop::program::compilations;

use crate::support::*;

fn normal(seed: u64, shape: impl Into<Shape>) -> Tensor {
    random_key(seed).random_normal(DType::F64, shape.into())
}

#[test]
fn the_jacobian_of_a_linear_map_is_its_matrix() {
    for (rows, columns) in [(1, 1), (2, 11), (11, 2), (70, 9), (9, 70), (0, 3), (3, 0)] {
        let (matrix, x) = (normal(0, [rows, columns]), normal(1, [columns, 1]));
        let slopes = jacobian(|x: &Tensor| matrix.matmul(x));
        assert_eq!(slopes(&x).unwrap().shape(), [rows, 1, columns, 1]);
        assert_gives(&slopes, &x, &values(&matrix));
    }
}

#[test]
fn each_tensor_of_a_tree_gets_its_block() {
    let f = |(scale, x, offset): &(Tensor, Tensor, Frozen<Tensor>)| scale * x.square() + &offset.0;
    for copies in [1, 4] {
        let at = (scalar(3.0), Tensor::from([1.0, 2.0]), Frozen(Tensor::ones(DType::F64, [copies, 2])));
        let (scale, x, offset) = jacobian(f)(&at).unwrap();
        assert_eq!((values(&scale), values(&x)), ([1.0, 4.0].repeat(copies), [6.0, 0.0, 0.0, 12.0].repeat(copies)));
        assert!(offset.0.shape() == [copies, 2, copies, 2] && values(&offset.0).iter().all(|&slope| slope == 0.0));
    }
}

/// The identity, whose rule is not linear, so that it has no forward derivative.
#[primitive(inputs(x))]
struct ClipsGradient;

#[forward]
impl ClipsGradient {
    fn element<T: Real>(x: T) -> T {
        x
    }
}

#[bprop("ClipsGradient")]
fn clips_gradient(dout: Node) -> Grads {
    Grads { x: dout.minimum(0.5) }
}

#[test]
fn the_sizes_choose_the_direction() {
    let x = Tensor::from([1.0, 2.0]);
    assert_eq!(values(&jacobian(|x: &Tensor| x.clips_gradient().sum())(&x).unwrap()), [0.5, 0.5]);
    let widening = jacobian(|x: &Tensor| x.clips_gradient().broadcast_to([2, 2]));
    assert_refused(widening(&x), ErrorKind::General, &["ClipsGradient", "linear"]);
}

#[test]
fn a_hessian_compiles_once_and_can_be_differentiated() {
    let f = |x: &Tensor| x.sum().square() * x.square().sum();
    let (curvature, before) = (hessian(f), compilations());
    for seed in 0..3 {
        let (x, vector) = (normal(seed, [12]), normal(9, [12]));
        assert_close(&values(&(curvature(&x).unwrap() * &vector).sum_over(1)), &values(&hvp(f, &x, &vector).unwrap()));
    }
    assert_eq!(compilations(), before + 1);

    let cube = hessian(|x: &Tensor| (x * x * x).sum());
    assert_gives(grad(|x: &Tensor| Ok(cube(x)?.sum())), &Tensor::from([1.0, 2.0]), &[6.0, 6.0]);
    assert_gives(jacobian(&cube), &Tensor::from([1.0, 2.0]), &[6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 6.0]);
    assert_refused(hessian(|x: &Tensor| x * x)(&Tensor::from([1.0, 2.0])), ErrorKind::Value, &["one element"]);
}

#[test]
fn trees_of_results_get_a_row_of_blocks_each() {
    use bprop::v2::{tree_hessian, tree_jacobian};
    let at = (Tensor::from([1.0, 2.0]), Frozen(scalar(10.0)), Tensor::scalar(3.0f32));
    type At = (Tensor, Frozen<Tensor>, Tensor);
    let wide = |(a, Frozen(k), b): &At| (a.sum() * k, Frozen(a.clone()), b * b);
    assert_gives(tree_jacobian(wide), &at, &[10.0, 10.0, 0.0, 0.0, 0.0, 6.0]);
    let tall = |(a, _, b): &At| [a * b.cast(DType::F64), a * a];
    assert_gives(tree_jacobian(tall), &at, &[3.0, 0.0, 0.0, 3.0, 1.0, 2.0, 2.0, 0.0, 0.0, 4.0, 0.0, 0.0]);
    assert_eq!(tree_jacobian(tall)(&at).unwrap()[0].2.dtype(), DType::F32);
    let cubic = |(a, _, b): &At| (a * a).sum() * b.cast(DType::F64);
    assert_gives(tree_hessian(cubic), &at, &[6.0, 0.0, 0.0, 6.0, 2.0, 4.0, 2.0, 4.0, 0.0]);
}

#[test]
fn large_intermediate_values_are_worked_in_chunks() {
    let (x, wide) = (Tensor::from((1..=7).map(f64::from).collect::<Vec<_>>()), Tensor::ones(DType::F64, [50_000, 1]));
    let squares = jacobian(|x: &Tensor| (x * &wide * x).cumsum(0).slice([0, 0], [1, 7]).reshape([7]));
    let (slopes, profile) = bprop::inspect::profile(|| squares(&x));
    assert_close(&values(&slopes.unwrap()), &values(&(x * 2.0).diag()));
    assert!(profile.entries().iter().any(|entry| entry.primitives() == ["CumSum"] && entry.calls() == 4), "{profile}");
}
