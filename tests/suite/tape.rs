//! The eager walk: accumulation, hooks, pruning, saved values and deferred errors.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bprop::ErrorKind::{General, Type, Value};
use bprop::prelude::*;

use crate::support::*;

#[test]
fn each_position_has_its_own_edge() {
    assert_gives(grad(|x: &Tensor| Sub.call((x, x))), &scalar(3.0), &[0.0]);

    let join = |second: &Tensor| Concat { axis: 0 }.call([&Tensor::from([1.0]), second]);
    let pulled = |second: &Tensor| vjp(join, second)?.1.apply(&Tensor::from([4.0, 5.0, 6.0]));
    assert_gives(pulled, &Tensor::from([2.0, 3.0]), &[5.0, 6.0]);

    let second_half = |x: &Tensor| SplitV { size_splits: vec![1, 1], split_dim: 0, num_split: 2 }.call(x)[1].sum();
    assert_gives(grad(second_half), &Tensor::from([1.0, 2.0]), &[0.0, 1.0]);
}

#[test]
fn each_node_runs_once() {
    let runs = Arc::new(AtomicUsize::new(0));
    let doubled = |x: &Tensor| {
        (0..50).try_fold(x.clone(), |y, _| {
            let (sum, runs) = (&y + &y, runs.clone());
            sum.register_hook(move |_| (runs.fetch_add(1, Relaxed), None).1).map(|()| sum)
        })
    };
    assert_eq!(values(&grad(doubled)(&scalar(1.0)).unwrap()), [2f64.powi(50)]);
    assert_eq!(runs.load(Relaxed), 50);
}

#[test]
fn a_million_operations_are_walked_and_dropped() {
    let chain = |x: &Tensor| (0..1_000_000).fold(x.clone(), |y, _| -y);
    assert_eq!(values(&grad(chain)(&scalar(2.0)).unwrap()), [1.0]);
}

#[test]
fn hooks_see_the_whole_sum_in_order() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let hook = |change: fn(&Tensor) -> Tensor| {
        let seen = seen.clone();
        move |gradient: &Tensor| (seen.lock().unwrap().extend(values(gradient)), Some(change(gradient))).1
    };
    let f = |x: &Tensor| {
        let h = x * x;
        h.register_hook(hook(|gradient| gradient + 1.0))?;
        h.register_hook(hook(|gradient| gradient * 2.0))?;
        x.register_hook(hook(Tensor::clone))?;
        Ok(&h + &h)
    };
    assert_eq!(values(&grad(f)(&scalar(3.0)).unwrap()), [36.0]);
    assert_eq!(*seen.lock().unwrap(), [2.0, 3.0, 36.0]);
}

#[test]
fn a_bad_hook_is_an_error() {
    assert_refused(scalar(1.0).register_hook(|_| None), General, &["on a tape"]);
    let f = |x: &Tensor| x.register_hook(|_| Some(Tensor::from([1.0, 2.0]))).map(|()| x * x);
    assert_refused(grad(f)(&scalar(1.0)), Value, &["hook", "f64[2]"]);
}

#[test]
fn a_second_walk_needs_a_retained_tape() {
    let tape = Tape::new();
    let x = tape.watch(&scalar(3.0));
    let y = &x * &x;
    assert_eq!(values(&tape.backward(&y).retain().grads(&x).unwrap()), [6.0]);
    assert_eq!(values(&tape.backward(&y).seed(&scalar(10.0)).grads(&x).unwrap()), [60.0]);
    assert_refused(tape.backward(&y).grads(&x), General, &["released", "retain"]);
}

#[test]
fn seeds_must_be_like_their_outputs() {
    let tape = Tape::new();
    let x = tape.watch(&Tensor::from([1.0, 2.0]));
    assert_refused(tape.backward(&x).seed(&scalar(1.0)).grads(&x), Value, &["f64[]", "f64[2]"]);
    assert_refused(tape.backward(&x).seed(&Tensor::from([1f32, 2.0])).grads(&x), Type, &["f32[2]", "f64[2]"]);
    let pulled = |x: &Tensor| vjp(|x| x * x, x)?.1.apply(&scalar(1.0));
    assert_fails(pulled, &Tensor::from([1.0, 2.0]), Value, &["f64[]", "f64[2]"]);
}

#[test]
fn a_missing_rule_fails_only_the_gradients_that_need_it() {
    let tape = Tape::new();
    let (a, b) = tape.watch(&(scalar(1.0), scalar(3.0)));
    let y = a.foo() + &b * &b;
    assert_eq!(values(&tape.backward(&y).retain().grads(&b).unwrap()), [6.0]);
    assert_refused(
        tape.backward(&y).grads(&a),
        General,
        &["Foo", "no gradient rule", "use that_crate as _", "tape.rs"],
    );

    let at = (scalar(1.0), scalar(3.0));
    assert_gives(|(a, b): &(Tensor, Tensor)| grad(|b: &Tensor| a.foo() + b * b)(b), &at, &[6.0]);
    assert_fails(grad(|(a, b): &(Tensor, Tensor)| a.foo() + b * b), &at, General, &["Foo"]);
    assert_gives(grad(|(a, b): &(Tensor, Tensor)| a.foo().stop_gradient() + b * b), &at, &[0.0, 6.0]);
    assert_fails(|at: &Tensor| jvp(|a| a.foo(), at, at), &scalar(1.0), General, &["Foo"]);
    assert_gives(|at: &Tensor| jvp(|a| a.foo().stop_gradient() * a, at, at), &scalar(3.0), &[9.0, 9.0]);
}

#[test]
fn nested_tapes_give_second_derivatives_and_one_tape_refuses() {
    let outer = Tape::new();
    let x = outer.watch(&scalar(2.0));
    let inner = Tape::new();
    let watched = inner.watch(&x);
    let slope = inner.backward(&(&watched * &watched * &watched)).grads(&watched).unwrap();
    assert_eq!(values(&outer.backward(&slope).retain().grads(&x).unwrap()), [12.0]);
    assert_refused(inner.backward(&slope).grads(&watched), General, &["older tape"]);
    assert_refused(outer.backward(&slope).grads(&scalar(2.0)), General, &["does not watch"]);
}

#[test]
fn an_unused_leaf_gets_zeros_and_shared_gradients_are_not_overwritten() {
    let f = |(x, y, _): &(Tensor, Tensor, Tensor)| ((x + y).exp() + x).sum();
    let zeros = Tensor::from(vec![0.0; 9]);
    let expected = [[2.0; 9], [1.0; 9], [0.0; 9]].concat();
    assert_gives(grad(f), &(zeros.clone(), zeros.clone(), zeros), &expected);
}

/// `x` twice. Its rule multiplies the second dout by NaN.
#[primitive(inputs(x), outputs(first, second))]
struct Twice;

#[forward]
impl Twice {
    fn compose(x: Node) -> (Node, Node) {
        (x, x)
    }
}

#[bprop("Twice")]
fn twice(dout: (Node, Node)) -> Grads {
    Grads { x: dout.0 * if dout.1.is_zero() { 7.0 } else { 1.0 } + dout.1 * f64::NAN }
}

#[test]
fn the_dout_of_an_unused_output_is_a_symbolic_zero() {
    assert_gives(grad(|x: &Tensor| x.twice().0), &scalar(1.0), &[7.0]);
    assert_gives(grad(|x: &Tensor| x.twice().1), &scalar(1.0), &[f64::NAN]);
}

#[test]
fn a_shape_mismatch_names_both_shapes_and_the_line() {
    let (f, line) = (|x: &Tensor| (x + Tensor::from([1.0, 2.0])).exp().sum(), line!());
    assert_fails(grad(f), &Tensor::from([1.0, 2.0, 3.0]), Value, &["Add", "[3]", "[2]", &format!("tape.rs:{line}")]);
    assert_fails(|x: &Tensor| x * Tensor::scalar(1f32), &scalar(1.0), Type, &["Mul", "f32", "f64"]);
    assert_refused((Tensor::from([1i32]) * 0.5).to_vec::<i32>(), Type, &["Mul", "0.5"]);
}

#[test]
fn a_rule_through_a_composition_runs_no_kernel_of_it_twice() {
    use bprop::v2::{inspect::profile, ops::LSTM};

    let [x, w_ih, w_hh] = [[3, 2, 4].as_slice(), &[8, 4], &[8, 2]].map(Sample::floats);
    let none = || None::<Tensor>;
    let loss = |w_hh: &Tensor| LSTM.call::<Tensor>((&x, &w_ih, w_hh, none(), none(), none(), none())).0.sum();
    let (eager, profile) = profile(|| grad(loss)(&w_hh).unwrap());
    let runs = profile.entries().iter().filter(|entry| entry.primitives() == ["Recurrence"]);
    assert_eq!(runs.map(|entry| entry.calls()).sum::<u64>(), 1);
    assert_gives(grad(loss), &w_hh, &eager.to_vec::<f64>().unwrap());
}
