//! When rules run, what they may return, and what becomes of their faults.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bprop::ErrorKind::{General, Type, Value};
use bprop::prelude::*;
use bprop::{Argument, BpropHandle, with_override};

use crate::support::*;

fn through_foo(x: &Tensor) -> Result<Tensor> {
    grad(|x: &Tensor| x.foo().sum())(x)
}

fn with_rule(rule: impl Fn(&Builder) -> Result<Vec<Argument<Node>>> + Send + Sync + 'static, test: impl FnOnce()) {
    with_override(&BpropHandle::new("Foo", rule), test);
}

#[test]
fn a_rule_runs_once_for_each_signature_in_either_engine() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    with_rule(
        move |ib| Ok((counter.fetch_add(1, Relaxed), vec![ib.douts()[0].into()]).1),
        || {
            for (length, expected) in [(2, 1), (2, 1), (3, 2)] {
                assert_close(&values(&through_foo(&vec![0.0; length].into()).unwrap()), &vec![1.0; length]);
                jit(through_foo)(&vec![0.0; length].into()).unwrap();
                assert_eq!(runs.load(Relaxed), expected);
            }
        },
    );
}

#[test]
fn a_fault_in_a_rule_keeps_its_kind_and_names_the_primitive() {
    let x = Tensor::from([1.0, 2.0]);
    let fails = |rule: fn(Node) -> Result<Vec<Argument<Node>>>, kind, words: &[&str]| {
        with_rule(
            move |ib| rule(ib.douts()[0]),
            || assert_fails(through_foo, &x, kind, &[words, &["Foo", "expansion.rs"]].concat()),
        );
    };
    fails(|_| Err(error!(Value, "bad axis")), Value, &["bad axis"]);
    fails(|_| Err(error!(Type, "bad dtype")), Type, &["bad dtype"]);
    fails(|_| panic!("out of luck"), General, &["out of luck"]);
    fails(|dout| Ok(vec![dout.into(), dout.into()]), General, &["2 gradients", "1 inputs"]);
    fails(|dout| Ok(vec![dout.sum().into()]), Value, &["`x`", "f64[]", "f64[2]"]);
    fails(|dout| Ok(vec![dout.cast(DType::F32).into()]), Type, &["f32[2]", "f64[2]"]);
    fails(|dout| Ok(vec![dout.reshape([3]).into()]), Value, &["Reshape", "[3]"]);
    fails(|dout| Ok(vec![no_grad(|| dout).into()]), General, &["stop_gradient"]);
}

#[test]
fn a_node_kept_past_its_rule_is_an_error() {
    let kept = Mutex::new(None);
    with_rule(
        move |ib| Ok(vec![(*kept.lock().unwrap().get_or_insert(ib.douts()[0]) * 2.0).into()]),
        || {
            assert_eq!(values(&through_foo(&scalar(1.0)).unwrap()), [2.0]);
            assert_refused(through_foo(&Tensor::scalar(1f32)), General, &["Foo", "outside the rule"]);
        },
    );
}

#[test]
fn only_a_rule_that_is_linear_in_dout_is_transposed() {
    let forward = |x: &Tensor| jvp(|x| x.foo(), x, x);
    let clipped = |dout: Node| dout.greater(1.0).select(1.0, dout);
    for (rule, culprit) in
        [(clipped as fn(Node) -> Node, "Greater"), (|dout| dout + 1.0, "Add"), (|dout| dout * dout, "Mul")]
    {
        with_rule(
            move |ib| Ok(vec![rule(ib.douts()[0]).into()]),
            || assert_fails(forward, &scalar(3.0), General, &["Foo", "not linear", culprit]),
        );
    }
    let branching = |ib: &Builder| {
        let (x, dout) = (ib.inputs()[0], ib.douts()[0]);
        Ok(vec![ib.conditional(x.greater(0.0), || dout * x, || -dout).into()])
    };
    with_rule(branching, || {
        assert_gives(forward, &scalar(3.0), &[3.0, 9.0]);
        assert_gives(forward, &scalar(-2.0), &[-2.0, 2.0]);
        assert_gives(grad(through_foo), &scalar(3.0), &[1.0]);
    });
}

#[test]
fn the_rule_of_a_call_is_the_one_in_force_when_it_is_made() {
    let doubling = BpropHandle::new("Sin", |ib| Ok(vec![(ib.douts()[0] * 2.0).into()]));
    assert_gives(grad(|x: &Tensor| with_override(&doubling, || x.sin()) + x.sin()), &scalar(0.0), &[3.0]);

    let compiled = jit(grad(|x: &Tensor| x.sin()));
    let slope = || values(&compiled(&scalar(0.0)).unwrap())[0];
    let elsewhere = || std::thread::scope(|scope| scope.spawn(slope).join().unwrap());
    assert_eq!(
        [slope(), with_override(&doubling, slope), with_override(&doubling, elsewhere), slope()],
        [1.0, 2.0, 1.0, 1.0]
    );
}

/// A composition that never ends.
#[primitive(inputs(x))]
struct Endless;

#[forward]
impl Endless {
    fn compose(x: Node) -> Node {
        x.endless()
    }
}

#[test]
fn a_composition_that_calls_itself_is_an_error() {
    let error = scalar(1.0).endless().item::<f64>().unwrap_err().to_string();
    assert!(error.starts_with("Endless") && error.contains("nest more than") && error.len() < 300, "{error}");
}
