//! Each collective against one process that holds all ranks' data, forward, backward and to second order.

use bprop::prelude::*;

use super::*;
use crate::support::*;

/// A row of four for each rank. The first column is 0 on one rank, and the second on two.
fn all_rows(seed: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed);
    let element = |at| if seed == 0 && [0, 1, 5].contains(&at) { 0.0 } else { rng.f64() + 0.5 };
    Tensor::from_vec([place().1, 4], (0..4 * place().1).map(element).collect())
}

/// `whole` maps the rows of all ranks' inputs to the rows of all ranks' outputs.
fn assert_like(collective: Function<'_>, whole: Function<'_>) {
    let (own, x, v) = (|all: &Tensor| all.unstack(0)[place().0].clone(), all_rows(0), all_rows(1));
    let results = |f: Function<'_>, (x, v): &(Tensor, Tensor)| {
        let loss = |x: &Tensor| (f(x) + 0.3).sin().sum();
        let (out, tangent) = jvp(f, x, v)?;
        let through_tangent = grad(|x: &Tensor| Ok(jvp(f, x, v)?.1.square().sum()))(x)?;
        Ok(vec![out, tangent, grad(loss)(x)?, hvp(loss, x, v)?, jvp(grad(loss), x, v)?.1, through_tangent])
    };
    let expected: Result<Vec<Tensor>> = results(whole, &(x.clone(), v.clone()));
    let expected = values(&expected.unwrap().map_tensors(own));
    assert_gives(|at: &(Tensor, Tensor)| results(collective, at), &(own(&x), own(&v)), &expected);
}

fn for_every_rank(row: Tensor) -> Tensor {
    Stack::default().call(vec![row; place().1])
}

#[test]
fn reductions() {
    // Shifted apart, since ties between ranks deliberately differ from ties in one tensor.
    let (rank, ranks) = place();
    let shifts = Tensor::from_vec([ranks, 1], (0..ranks).map(|rank| rank as f64 / 64.0).collect());
    let cases: [(ReduceOp, f64, Function<'_>); 4] = [
        (ReduceOp::Sum, 0.0, &|x| x.sum_over([0])),
        (ReduceOp::Max, 1.0, &|x| (x + &shifts).max_over([0])),
        (ReduceOp::Min, 1.0, &|x| (x + &shifts).min_over([0])),
        (ReduceOp::Prod, 0.0, &|x| x.prod_over([0])),
    ];
    for (op, is_shifted, reduce) in cases {
        let shift = is_shifted * rank as f64 / 64.0;
        assert_like(&|x| (x + shift).all_reduce(op), &|x| for_every_rank(reduce(x)));
        assert_like(&|x| (x + shift).reduce_scatter(op), &|x| reduce(x).reshape([ranks as i64, -1]));
    }
}

#[test]
fn copies() {
    assert_like(&|x| x.all_gather(), &|x| for_every_rank(x.reshape([-1])));
    assert_like(&|x| Broadcast::new(0).call([x])[0].clone(), &|x| for_every_rank(x.unstack(0)[0].clone()));
}

#[test]
fn a_mirrored_weight_has_the_curvature_of_the_mean_loss() {
    let (data, w, v) = (all_rows(2), Tensor::from([0.5, -1.0, 2.0, 0.25]), Tensor::from([1.0, 2.0, 3.0, 4.0]));
    let row = &data.unstack(0)[place().0];
    let expected = values(&hvp(|w: &Tensor| (w * &data).sin().mean(), &w, &v).unwrap());
    let loss = |w: &Tensor| (w.mirror_mean() * row).sin().mean();
    assert_gives(|w: &Tensor| hvp(loss, w, &v), &w, &expected);
    assert_gives(|w: &Tensor| Ok(jvp(grad(loss), w, &v)?.1), &w, &expected);
}
