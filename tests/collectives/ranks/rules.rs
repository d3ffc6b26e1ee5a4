//! Exact values and gradients. Beyond the first two, ranks hold what leaves the result as it is.

use bprop::ErrorKind::{Type, Value};
use bprop::prelude::*;

use super::*;
use crate::support::*;

/// This rank's row: its own for the first two ranks, and the third for all others.
fn own<const N: usize>(rows: [[f64; N]; 3]) -> [f64; N] {
    rows[place().0.min(2)]
}

const DOUTS: [[f64; 2]; 3] = [[1.0, 2.0], [10.0, 20.0], [0.0; 2]];

#[test]
fn all_reduce() {
    let cases = [
        (ReduceOp::Sum, 0.0, [4.0, 10.0], [[11.0, 22.0]; 3]),
        (ReduceOp::Max, -9.0, [3.0, 5.0], [[0.0, 22.0], [11.0, 22.0], [0.0; 2]]),
        (ReduceOp::Min, 9.0, [1.0, 5.0], [[11.0, 22.0], [0.0, 22.0], [0.0; 2]]),
        (ReduceOp::Prod, 1.0, [3.0, 25.0], [[33.0, 110.0], [11.0, 110.0], [33.0, 550.0]]),
    ];
    for (op, neutral, out, gradients) in cases {
        let (out, gradient) = if place().1 == 1 { ([1.0, 5.0], DOUTS[0]) } else { (out, own(gradients)) };
        let x = Tensor::from(own([[1.0, 5.0], [3.0, 5.0], [neutral; 2]]));
        for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
            assert_gives(|x: &Tensor| x.all_reduce(op), &x.cast(dtype), &out);
        }
        for dtype in [DType::F32, DType::F64] {
            let at = (x.cast(dtype), Tensor::from(own(DOUTS)).cast(dtype));
            assert_gives(pulled(|x| x.all_reduce(op)), &at, &gradient);
        }
    }
}

#[test]
fn a_product_is_exact_at_zero() {
    let at = (Tensor::from(own([[0.0], [3.0], [1.0]])), Tensor::from(own([[1.0], [10.0], [0.0]])));
    let expected = if place().1 == 1 { [1.0] } else { own([[33.0], [0.0], [0.0]]) };
    assert_gives(pulled(|x| x.all_reduce(ReduceOp::Prod)), &at, &expected);
}

#[test]
fn nan_wins_an_extreme_on_every_rank() {
    let (rank, ranks) = place();
    let on = |holder: usize| if rank == holder { f64::NAN } else { -1.0 };
    let x = Tensor::from([on(0), on(ranks - 1), -(rank as f64) - 1.5, f64::INFINITY]).cast(DType::F32);
    for (op, third) in [(ReduceOp::Max, -1.5), (ReduceOp::Min, -(ranks as f64) - 0.5)] {
        assert_gives(|x: &Tensor| x.all_reduce(op), &x, &[f64::NAN, f64::NAN, third, f64::INFINITY]);
    }
}

#[test]
fn all_gather() {
    let (rank, ranks) = place();
    let (x, positions) = (Tensor::from([rank as f64]), (0..ranks).map(|rank| rank as f64).collect::<Vec<_>>());
    assert_gives(|x: &Tensor| x.all_gather(), &x, &positions);
    assert_gives(|x: &Tensor| x.equal(0.0).all_gather(), &x, &[1.0, 0.0, 0.0, 0.0][..ranks]);
    let dout = (Tensor::from(positions) + 1.0) * own(DOUTS)[0];
    let block = (rank + 1) as f64 * if ranks == 1 { 1.0 } else { 11.0 };
    for (mean_flag, divisor) in [(false, 1.0), (true, ranks as f64)] {
        let gather = AllGather { mean_flag, rank_size: Some(ranks), ..AllGather::default() };
        assert_gives(pulled(|x| gather.call(x)), &(x.clone(), dout.clone()), &[block / divisor]);
    }
}

#[test]
fn mirror() {
    let (ranks, at) = (place().1, (Tensor::from([7.0, 8.0]), Tensor::from(own(DOUTS))));
    let sum = if ranks == 1 { DOUTS[0] } else { [11.0, 22.0] };
    assert_gives(|x: &Tensor| x.mirror(), &at.0, &[7.0, 8.0]);
    assert_gives(pulled(|x| x.mirror()), &at, &sum);
    assert_gives(pulled(|x| x.mirror_mean()), &at, &sum.map(|sum| sum / ranks as f64));
    let unshared = MirrorOperator { dev_num: Some(1), mean_flag: true, ..MirrorOperator::default() };
    assert_eq!(messages(|| assert_gives(pulled(|x| unshared.call(x)), &at, &own(DOUTS))), 0);
}

#[test]
fn broadcast() {
    let (rank, ranks) = place();
    let (send, xs) = (Broadcast::new(ranks - 1), (scalar(rank as f64), Tensor::from([1.0, 2.0 * rank as f64])));
    let (root, is_root) = ((ranks - 1) as f64, f64::from(rank == ranks - 1));
    assert_gives(|(a, b): &(Tensor, Tensor)| Vec::from(send.call([a, b])), &xs, &[root, 1.0, 2.0 * root]);
    let second = grad(|(a, b): &(Tensor, Tensor)| send.call([a, b])[1].sum());
    assert_gives(second, &xs, &[0.0, ranks as f64, ranks as f64].map(|sum| sum * is_root));
}

#[test]
fn empty_and_strided_tensors() {
    let ranks = place().1;
    for x in [Tensor::zeros(DType::F64, [0, 3]), Tensor::zeros(DType::F32, [4, 0])] {
        let all = |x: &Tensor| x.mirror().all_reduce(ReduceOp::Prod).all_gather().reduce_scatter(ReduceOp::Max).sum();
        assert_gives(grad(all), &x, &[]);
    }
    assert_gives(|x: &Tensor| Broadcast::new(0).call([x])[0].all_gather(), &Tensor::zeros(DType::Bool, [0]), &[]);
    let both = |x: &Tensor| (x.transpose([1, 0]).all_reduce(ReduceOp::Sum), x.all_reduce(ReduceOp::Sum));
    let expected = [1.0, 3.0, 2.0, 4.0, 1.0, 2.0, 3.0, 4.0].map(|x| x * ranks as f64);
    assert_gives(both, &Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0]), &expected);
}

#[test]
fn bad_calls_are_refused() {
    let (ranks, x) = (place().1, Tensor::from([1.0, 2.0, 3.0]));
    let sized = |rank_size| move |x: &Tensor| AllGather { rank_size, ..AllGather::default() }.call(x);
    assert_fails(sized(Some(0)), &x, Value, &["AllGather", "`rank_size` is 0"]);
    assert_fails(sized(Some(ranks + 1)), &x, Value, &["AllGather", "`rank_size`"]);
    assert_fails(|x: &Tensor| x.sum().all_gather(), &x, Value, &["AllGather", "axis"]);
    assert_fails(|x: &Tensor| x.less(2.0).all_reduce(ReduceOp::Sum), &x, Type, &["AllReduce", "bool"]);
    assert_fails(|x: &Tensor| Broadcast::new(ranks).call([x])[0].clone(), &x, Value, &["Broadcast", "`root_rank`"]);
    let elsewhere = AllReduce { group: "odd".into(), ..AllReduce::default() };
    assert_fails(|x: &Tensor| elsewhere.call(x), &x, Value, &["AllReduce", "no group \"odd\""]);
    let no_copies = MirrorOperator { dev_num: Some(0), ..MirrorOperator::default() };
    assert_fails(|x: &Tensor| no_copies.call(x), &x, Value, &["_MirrorOperator", "`dev_num`"]);
    if ranks > 1 {
        assert_fails(|x: &Tensor| x.reduce_scatter(ReduceOp::Sum), &x, Value, &["ReduceScatter", "equal blocks"]);
    }
}
