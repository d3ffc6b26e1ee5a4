//! Every rank makes the same calls in the same order, however it came to them, and hears of it if not.

use bprop::ErrorKind::Value;
use bprop::prelude::*;

use super::*;
use crate::support::*;

fn total(x: &Tensor) -> Tensor {
    x.all_reduce(ReduceOp::Sum)
}

#[test]
fn a_rank_with_no_gradient_takes_part() {
    let (is_first, ranks) = (place().0 == 0, place().1 as f64);
    let flag = Tensor::scalar(is_first);
    // Only the first rank's loss uses the sum: it is (sum of x²)², at x = 1.
    let by_rust =
        |x: &Tensor| Ok((total(&x.square()).square(), x * 0.0)).map(|both| if is_first { both.0 } else { both.1 });
    let by_cond = |x: &Tensor| {
        let sum = total(&x.square());
        cond(&flag, || sum.square(), || x * 0.0)
    };
    let inside_cond = |x: &Tensor| {
        let sum = cond(&x.greater(0.0), || total(&x.square()), || x.clone())?;
        Ok(if is_first { sum.square() } else { x * 0.0 })
    };
    for f in [&by_rust as &(dyn Fn(&Tensor) -> Result<Tensor> + Sync), &by_cond, &inside_cond] {
        let x = scalar(1.0);
        assert_gives(grad(f), &x, &[4.0 * ranks]);
        assert_gives(|x: &Tensor| hvp(f, x, &scalar(1.0)), &x, &[12.0 * ranks]);
        assert_gives(|x: &Tensor| Ok(jvp(grad(f), x, &scalar(1.0))?.1), &x, &[12.0 * ranks]);
    }
    let compiled = jit(|x: &Tensor| total(&x.square()));
    let around = grad(|x: &Tensor| compiled(x).map(|sum| if is_first { sum.square() } else { x * 0.0 }));
    assert_eq!(values(&around(&scalar(1.0)).unwrap()), [4.0 * ranks]);
}

#[test]
fn a_tape_runs_unused_collectives_unless_they_are_pruned() {
    let tape = Tape::new();
    let (a, b) = tape.watch(&(scalar(1.0), scalar(2.0)));
    let (mirrored, _) = (a.mirror(), b.mirror());
    let loss = if place().0 == 0 { mirrored * 3.0 } else { scalar(0.0) };
    let sent = messages(|| assert_eq!(values(&tape.backward(&loss).grads(&a).unwrap()), [3.0]));
    assert_eq!(sent, u64::from(place().1 > 1));
}

#[test]
fn equal_unused_and_constant_calls_all_run() {
    let f = |x: &Tensor| {
        let _unused = (x.all_gather(), x.all_gather(), Tensor::from([1.0]).all_gather());
        x.clone()
    };
    assert_eq!(messages(|| assert_gives(f, &Tensor::from([1.0]), &[1.0])), if place().1 > 1 { 3 * 3 } else { 0 });
}

/// Each weight's gradient is the number of ranks.
fn step(weights: &Vec<Tensor>) -> Result<Vec<Tensor>> {
    grad(|weights: &Vec<Tensor>| weights.iter().fold(scalar(0.0), |sum, w| sum + w.mirror().sum().cast(DType::F64)))(
        weights,
    )
}

fn assert_summed(gradients: Result<Vec<Tensor>>) {
    let is_right = |gradient: &Tensor| gradient.equal(place().1 as f64).all().item::<bool>().unwrap();
    assert!(gradients.unwrap().iter().all(is_right));
}

#[test]
fn small_gradients_travel_in_buckets() {
    let vectors = |dtype, size, count| vec![Tensor::ones(dtype, [size]); count];
    let small = |count| vectors(DType::F32, 3, count);
    let cases = [
        (small(40), 1),
        ([small(3), vectors(DType::F64, 2, 3)].concat(), 2),
        ([small(3), vectors(DType::F32, 300_000, 1), small(3)].concat(), 3),
        (vectors(DType::F32, 100_000, 4), 2),
    ];
    for (weights, buckets) in cases {
        let sent = [messages(|| assert_summed(step(&weights))), messages(|| assert_summed(jit(step)(&weights)))];
        assert_eq!(sent, if place().1 > 1 { [weights.len() as u64, buckets] } else { [0, 0] });
    }
}

#[test]
fn a_bucket_waits_for_neither_its_own_results_nor_other_effects() {
    let (ranks, cell) = (place().1 as f64, scalar(0.0).to_parameter());
    let f = |x: &Tensor| {
        let (a, b) = (total(x) + 1.0, total(&(x * 2.0)));
        let c = total(&a);
        cell.assign(&c);
        (b, total(&cell.load()), x.all_reduce(ReduceOp::Max))
    };
    assert_gives(f, &scalar(1.0), &[2.0 * ranks, (ranks + 1.0) * ranks * ranks, 1.0]);
    assert_eq!(messages(|| drop(jit(f)(&scalar(1.0)))), if ranks > 1.0 { 4 } else { 0 });
}

#[test]
fn ranks_need_not_compile_alike() {
    let (rank, weights) = (place().0, vec![Tensor::ones(DType::F32, [3]); 5]);
    let in_two = || Ok([jit(step)(&weights[..2].to_vec())?, jit(step)(&weights[2..].to_vec())?].concat());
    assert_summed(if rank == 0 { step(&weights) } else { jit(step)(&weights) });
    let sent = messages(|| assert_summed(if rank == 0 { in_two() } else { jit(step)(&weights) }));
    assert_eq!(sent, if place().1 > 1 { 2 } else { 0 });
}

#[test]
fn ranks_that_disagree_are_told_how() {
    let (rank, ranks) = place();
    let ones = |shape: &[usize]| Tensor::ones(DType::F64, shape);
    let cases: [(Function<'_>, &str); 5] = [
        (&|x| total(&x.reshape([3, 2])), "AllReduce(Sum) of f64[3, 2]"),
        (&|x| total(&x.cast(DType::I64)), "AllReduce(Sum) of i64[2, 3]"),
        (&|x| x.all_reduce(ReduceOp::Min), "AllReduce(Min) of f64[2, 3]"),
        (&|x| x.all_gather(), "AllGather of f64[2, 3]"),
        (&|x| Broadcast::new(0).call([x])[0].clone(), "Broadcast from rank 0 of f64[2, 3]"),
    ];
    for (odd, call) in cases.into_iter().filter(|_| ranks > 1) {
        let words = ["disagree: rank 0 is at AllReduce(Sum) of f64[2, 3]", &format!("rank {} is at {call}", ranks - 1)];
        assert_fails(|x: &Tensor| if rank == ranks - 1 { odd(x) } else { total(x) }, &ones(&[2, 3]), Value, &words);
    }
    // The buckets are of one size, and start alike.
    let sizes = if rank == 0 { [2, 3, 1] } else { [3, 2, 1] };
    let gradients = jit(step)(&sizes.map(|size| ones(&[size])).into());
    if ranks > 1 {
        assert_refused(gradients, Value, &["disagree", "f64[2]", "f64[3]"])
    } else {
        assert_summed(gradients)
    }
}
