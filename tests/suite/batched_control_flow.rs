//! Branches, loops and recursion under `vmap`, where each example goes its own way.

use bprop::program::Value;
use bprop::v2::prelude::*;

use crate::batching::{assert_batches, ramp};
use crate::support::*;

#[test]
fn each_example_takes_its_own_arm() {
    let (xs, w) = (Tensor::from([4.0, -1.0, 9.0, -0.25, 0.5]), scalar(0.7));
    assert_batches(|x, w| cond(&x.greater(0.0), || (x * w).sqrt(), || (-x).log() * w), &xs, &w);
    assert_batches(|x, w| cond(&x.greater(0.0), || cond(&x.less(5.0), || x * w, || w.exp()), || x.clone()), &xs, &w);
    assert_batches(|x, w| cond(&w.greater(0.0), || x * x * w, || x.sqrt()), &xs, &w);
    assert_batches(|x, w| cond(&x.less(100.0), || x * x * w, || x.sqrt()), &xs, &w);
}

#[test]
fn an_arm_that_is_not_taken_does_not_fail() {
    let table = Tensor::from([10.0, 20.0]);
    let entry = vmap(|at: &Tensor| cond(&at.less(2), || table.gather(at, 0), || scalar(-1.0)));
    assert_gives(entry, &Tensor::from([1i64, 7, 0]), &[20.0, -1.0, 10.0]);
}

#[test]
fn an_unused_value_passes_no_nan_to_its_example() {
    let f = |x: &Tensor| {
        let root = x.sqrt();
        cond(&x.greater(0.0), || &root * 2.0, || x * 3.0)
    };
    assert_gives(vmap(grad(f)), &Tensor::from([4.0, -1.0, 1.0]), &[0.5, 3.0, 1.0]);
}

#[test]
fn a_loop_stops_for_each_example_and_gives_no_nan_afterwards() {
    // One more step would take the logarithm of a negative number.
    let logarithms = |x: &Tensor, w: &Tensor| while_loop(x, |x| x.greater(0.0), |x| x.log() * w);
    assert_batches(logarithms, &Tensor::from([0.5, 30.0, -2.0, 2.0, 1e9, 0.25]), &scalar(0.9));
    let counted = |x: &Tensor, w: &Tensor| {
        let step = |(trips, x): &(Tensor, Tensor)| {
            Ok((trips + 1, cond(&x.sum().less(1.0), || x + w.square(), || (x * w).sin())?))
        };
        Ok(while_loop(&(Tensor::scalar(0i64), x.clone()), |(trips, _)| trips.less(3), step)?.1)
    };
    assert_batches(counted, &ramp(&[5, 2]), &ramp(&[2]));
}

#[test]
fn scans_carry_shared_and_batched_states() {
    let run = |x: &Tensor, w: &Tensor| {
        let step = |(shared, own): &(Tensor, Tensor), k: &Tensor| {
            ((shared * w.cos(), (own * shared + k * x).sin()), own.clone())
        };
        let ((shared, own), all) = scan(&(w.clone(), scalar(0.5)), &ramp(&[19]), step)?;
        Ok(shared * own + all)
    };
    assert_batches(run, &ramp(&[3]), &scalar(0.3));
}

#[test]
fn batches_with_loops_nest() {
    let halved = |x: &Tensor, w: &Tensor| while_loop(x, |x| x.abs().greater(0.4), |x| x * w);
    assert_batches(|row, w| vmap(|x| halved(x, w))(row), &ramp(&[3, 2]), &scalar(0.5));
}

#[test]
fn hundreds_of_examples_may_each_stop_at_another_step() {
    let count = 300;
    let xs = Tensor::from((0..count).map(f64::from).collect::<Vec<_>>());
    let sum = |x: &Tensor| {
        Ok(while_loop(&(scalar(0.0), scalar(0.0)), |(at, _)| at.less(x), |(at, sum)| (at + 1.0, sum + x))?.1)
    };
    let (squares, slopes) = vmap(value_and_grad(sum))(&xs).unwrap();
    assert_eq!((values(&squares), values(&slopes)), (values(&xs.square()), values(&xs)));
}

#[test]
fn a_compiled_batch_of_thousands_is_the_same_in_parts() {
    let halved = |x: &Tensor, w: &Tensor| while_loop(x, |x| x.abs().greater(0.4), |x| x * w);
    let everything = |at: &(Tensor, Tensor)| {
        let slopes = |(xs, w): &(Tensor, Tensor)| vmap(value_and_grad(|x| halved(x, w)))(xs);
        Ok((slopes(at)?, grad(|at| Ok(slopes(at)?.0.sum()))(at)?))
    };
    let at = (ramp(&[4099]), scalar(0.5));
    assert_gives(everything, &at, &values(&everything(&at).unwrap()));
}

#[test]
fn recursion_and_a_choice_by_index() {
    let power = |(x, Frozen(n)): &(Tensor, Frozen<Tensor>)| {
        let power = Value::function("power", 1, |this, n| {
            let one = Value::function("one", 0, |_, _| Ok(vec![scalar(1.0).into()]))?;
            let less = || Ok(this.call(&[(n[0].tensor() - 1).into()], 1)?[0].tensor());
            let more = Value::function("more", 0, |_, _| Ok(vec![(x * less()?).into()]))?;
            Value::from(n[0].tensor().equal(0)).switch(&one, &more)?.call(&[], 1)
        })?;
        let arms = [1.0, 10.0, 100.0]
            .map(|factor| Value::function("arm", 1, |_, y| Ok(vec![(y[0].tensor() * factor).into()])));
        let arm = Value::from(n - 2).switch_layer(&arms.into_iter().collect::<Result<Vec<_>>>()?)?;
        Ok(arm.call(&power.call(&[n.clone().into()], 1)?, 1)?[0].tensor())
    };
    let at = (Tensor::from([2.0, 3.0, 5.0]), Frozen(Tensor::from([3i64, 0, 2])));
    assert_gives(vmap(value_and_grad(power)), &at, &[80.0, 10.0, 25.0, 120.0, 0.0, 10.0]);
    assert_gives(grad(|at| Ok(vmap(power)(at)?.sum())), &at, &[120.0, 0.0, 10.0]);
}
