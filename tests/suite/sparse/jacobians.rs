//! Sparse Jacobians and Hessians, against the dense ones.

use bprop::ErrorKind;
use bprop::v2::Sparsity;
use bprop::v2::prelude::*;

use crate::batching::ramp;
use crate::support::*;

/// The number of entries and of colours, once the matrix has been found right.
#[track_caller]
fn checked(f: impl Fn(&Tensor) -> Result<Tensor> + Sync, x: &Tensor) -> (usize, usize) {
    assert_gives(|x| Ok(sparse_jacobian(&f)(x)?.to_dense()), x, &values(&jacobian(&f)(x).unwrap()));
    let sparsity = Sparsity::of(&f, x).unwrap();
    (sparsity.entries(), sparsity.colours())
}

fn stencil(u: &Tensor) -> Tensor {
    let (padded, side) = (u.pad(vec![[1, 1], [1, 1]]), u.shape()[0] as i64);
    let shifted = |down: i64, across: i64| padded.slice([down, across], [side, side]);
    shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) - u * 4.0 + u.exp()
}

#[test]
fn a_stencil_takes_few_colours_however_it_is_written() {
    let (u, entries) = (ramp(&[12, 12]), 5 * 144 - 4 * 12);
    let cross = Tensor::from_vec([1, 1, 3, 3], vec![0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0]);
    let convolved = |u: &Tensor| u.sin().reshape([1, 1, 12, 12]).conv2d(&cross, WindowPadding::Same, [1, 1]);
    for (found, colours) in [checked(|u| Ok(stencil(u)), &u), checked(|u| Ok(convolved(u)), &u)] {
        assert!(found == entries && (5..=7).contains(&colours), "{found} entries in {colours} colours");
    }
    assert_eq!(checked(|u| Ok(u * u.roll([1], Some(vec![1]))), &u), (288, 2));
}

#[test]
fn indices_that_are_constants_give_their_pattern() {
    let (from, to) = (Tensor::from([0i64, 1, 2, 3, 3, 3]), Tensor::from([1i64, 2, 3, 4, 0, 1]));
    let flows = |x: &Tensor, to: &Tensor| (x.gather(&from, 0) * x.gather(to, 0)).unsorted_segment_sum(to, 5usize);
    assert_eq!(checked(|x| Ok(flows(x, &to)), &ramp(&[5])).0, 11);
    // The pattern must hold for any indices that are arguments.
    let by_any = |(x, Frozen(to)): &(Tensor, Frozen<Tensor>)| flows(x, to);
    let (sparse, dense) = (sparse_jacobian(by_any), jacobian(by_any));
    for to in [to.clone(), to.reverse([0])] {
        let at = (ramp(&[5]), Frozen(to));
        assert_close(&values(&sparse(&at).unwrap().to_dense()), &values(&dense(&at).unwrap().0));
    }
}

#[test]
fn sums_rows_and_products_keep_their_rows_apart() {
    let x = ramp(&[6, 3]);
    assert_eq!(checked(|x| Ok(x.square().sum_over(1)), &x), (18, 1));
    assert_eq!(checked(|x| Ok(x.softmax(1)), &x), (54, 3));
    assert_eq!(checked(|x| Ok(x.matmul(ramp(&[3, 3])).tanh()), &x), (54, 3));
    assert_eq!(checked(|x| Ok(x.stop_gradient().sum() * x), &x), (18, 1));
    assert_eq!(checked(|x| Ok(x.floor().stop_gradient()), &x), (0, 0));
}

#[test]
fn a_full_row_beside_a_full_column_takes_three_colours() {
    let arrow = |x: &Tensor| (x * x.slice([0], [1])).square().sum();
    assert_eq!(checked(grad(arrow), &ramp(&[40])), (118, 3));
    let x = ramp(&[40]);
    assert_gives(|x| Ok(sparse_hessian(arrow)(x)?.to_dense()), &x, &values(&hessian(arrow)(&x).unwrap()));
}

#[test]
fn control_flow_has_the_pattern_of_all_its_ways() {
    let (x, next) = (ramp(&[30]), |x: &Tensor| x.sin() * x.roll([1], Some(vec![0])));
    assert_eq!(checked(|x| cond(&x.sum().less(0.0), || x.sin(), || x.reverse([0])), &x).0, 60);
    assert_eq!(checked(|x| Ok(scan(x, &ramp(&[9]), |x, _| (next(x), ()))?.0), &x).0, 300);
    assert_eq!(checked(|x| while_loop(x, |x| x.abs().max().greater(0.5), |x| next(x) * 0.5), &x).0, 900);
}

/// The running sum of squares, and its gradient, as kernels that declare nothing.
#[primitive(inputs(x, dy?), no_grad(dy))]
struct Opaque;

#[forward]
impl Opaque {
    fn infer(x: &Abstract, _dy: Option<&Abstract>) -> Abstract {
        x.clone()
    }

    fn kernel(x: In<f64>, dy: Option<In<f64>>, mut y: Out<f64>) {
        for at in 0..x.len() {
            y[at] = dy
                .as_ref()
                .map_or(x[..=at].iter().map(|x| x * x).sum(), |dy| 2.0 * x[at] * dy[at..].iter().sum::<f64>());
        }
    }
}

#[bprop("Opaque")]
fn opaque(x: Node, dout: Node) -> Grads {
    Grads { x: Opaque.call((x, dout)) }
}

#[test]
fn a_kernel_that_declares_nothing_is_dense() {
    let f =
        |x: &Tensor| Ok(Concat { axis: 0 }.call([Opaque.call::<Tensor>(x.slice([0], [3])), x.slice([3], [4]).sin()]));
    assert_eq!(checked(f, &ramp(&[7])), (13, 3));
}

#[test]
fn trees_follow_each_other_and_the_values_have_derivatives() {
    let at = (Tensor::from([1.0, 2.0]), Frozen(scalar(10.0)), scalar(3.0));
    let f = |(a, Frozen(k), b): &(Tensor, Frozen<Tensor>, Tensor)| (a * a * k, b * a.sum());
    assert_gives(|at| Ok(sparse_jacobian(f)(at)?.to_dense()), &at, &[20.0, 0.0, 0.0, 0.0, 40.0, 0.0, 3.0, 3.0, 3.0]);
    let total = |(x, k): &(Tensor, Tensor)| Ok(sparse_jacobian(|x: &Tensor| x * x * k)(x)?.to_dense().sum());
    assert_gives(grad(total), &(at.0.clone(), scalar(10.0)), &[20.0, 20.0, 6.0]);
    assert_gives(
        vmap(|x: &Tensor| total(&(x.clone(), x.sum()))),
        &Tensor::from_vec([2, 1], vec![1.0, 2.0]),
        &[2.0, 8.0],
    );
}

#[test]
fn a_large_dense_matrix_is_refused() {
    let centred = |x: &Tensor| x - x.mean();
    assert_refused(sparse_jacobian(centred)(&ramp(&[70_000])), ErrorKind::Value, &["sparse Jacobian", "dense"]);
}
