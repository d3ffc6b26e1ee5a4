//! A fault in one rule or kernel stays there: later calls and other threads are not harmed.

use std::sync::{Barrier, Mutex};
use std::thread;

use bprop::prelude::*;
use bprop::{BpropHandle, Error, ErrorKind, with_override};

use crate::{assert_error, gradient, values};

/// The square, which panics at a negative number.
#[primitive(inputs(x))]
struct Brittle;

#[forward]
impl Brittle {
    fn element<T: Real>(x: T) -> T {
        assert!(x >= T::ZERO, "a negative element");
        x * x
    }
}

#[bprop("Brittle")]
fn brittle(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x * 2.0 }
}

/// The error of the gradient of the sum of `f`, in each engine.
fn errors(f: impl Fn(&Tensor) -> Tensor + Sync) -> [Error; 2] {
    let (slope, at) = (grad(|x: &Tensor| f(x).sum()), Tensor::from([1.0, 2.0]));
    [slope(&at).unwrap_err(), jit(&slope)(&at).unwrap_err()]
}

#[test]
fn a_panic_in_a_fused_group_spares_its_input_the_plan_and_other_threads() {
    const SIZE: usize = 1 << 17;
    bprop::set_threads(4);
    let step = value_and_grad(|x: &Tensor| ((x + 1.0).brittle() * 3.0).sum());
    let compiled = jit(&step);
    let assert_works = || {
        let ones = Tensor::from(vec![1.0; SIZE]);
        for (loss, slope) in [step(&ones), compiled(&ones)].map(Result::unwrap) {
            assert_eq!((values(&loss), values(&slope)), (vec![12.0 * SIZE as f64], vec![12.0; SIZE]));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| (0..4).for_each(|_| assert_works()));
        for negative in [0..1, SIZE / 2..SIZE / 2 + 1, SIZE - 1..SIZE, 0..SIZE] {
            let mut data = vec![1.0; SIZE];
            data[negative].fill(-2.0);
            let x = Tensor::from(data.clone());
            assert_error(&step(&x).unwrap_err(), ErrorKind::General, "Brittle", "a negative element");
            let message = compiled(&x).unwrap_err().to_string();
            assert!(["fused group", "Brittle", "a negative element"].iter().all(|part| message.contains(part)));
            assert!(values(&x) == data);
            assert_works();
        }
    });
}

#[test]
fn a_panic_in_a_rule_leaves_no_trace_on_its_thread() {
    let panicking = BpropHandle::new("Brittle", |ib| {
        let dout = ib.douts()[0];
        Ok(vec![ib.conditional(dout.sum().greater(0.0), || dout, || panic!("inside an arm")).into()])
    });
    for _ in 0..200 {
        let errors = with_override(&panicking, || errors(|x| x.brittle()));
        errors.iter().for_each(|error| assert_error(error, ErrorKind::General, "Brittle", "inside an arm"));
    }
    assert_eq!(values(&gradient(|x| x.brittle(), &Tensor::from([1.0, 2.0]))), [2.0, 4.0]);
}

#[test]
fn a_node_kept_past_its_rule_is_an_error_wherever_it_is_used() {
    static KEPT: Mutex<Option<Node>> = Mutex::new(None);
    let keeping = BpropHandle::new("Brittle", |ib| Ok(vec![(*KEPT.lock().unwrap().insert(ib.douts()[0])).into()]));
    with_override(&keeping, || gradient(|x| x.brittle(), &Tensor::from([1.0, 2.0])));
    let kept = KEPT.lock().unwrap().unwrap();
    let assert_refused = || {
        let text = "used outside the rule";
        for node in [kept, kept * 2.0, kept.sum(), kept.out_zeros()] {
            assert!(node.meta().unwrap_err().to_string().contains(text));
        }
        let returning = BpropHandle::new("Brittle", move |_| Ok(vec![kept.into()]));
        let reading = BpropHandle::new("Brittle", move |ib| Ok(vec![(ib.douts()[0] * kept).into()]));
        for rule in [returning, reading] {
            let errors = with_override(&rule, || errors(|x| x.brittle()));
            errors.iter().for_each(|error| assert_error(error, ErrorKind::General, "Brittle", text));
        }
    };
    assert_refused();
    thread::scope(|scope| drop(scope.spawn(assert_refused)));
}

/// The identity. Its rule takes `copies` gradients of itself, with `step` taken off `left`, until that is 0.
#[primitive(inputs(x))]
struct Recurring {
    left: i64,
    step: i64,
    copies: usize,
}

#[forward]
impl Recurring {
    fn element<T: Real>(x: T) -> T {
        x
    }
}

#[bprop("Recurring")]
fn recurring(left: i64, step: i64, copies: usize, dout: Node) -> Result<Grads> {
    let own_slope = grad(|x: &Tensor| x.recurring(left - step, step, copies));
    let mut x = dout;
    for _ in (0..copies).filter(|_| left != 0) {
        x = x * Node::constant(&own_slope(&Tensor::scalar(1.0))?) * 2.0;
    }
    Ok(Grads { x })
}

#[test]
fn a_rule_that_needs_its_own_gradient_without_end_is_refused() {
    for (step, copies) in [(0, 1), (0, 3), (-1, 1), (-1, 3)] {
        let f = |x: &Tensor| x.recurring(1, step, copies);
        let forward = |x: &Tensor| jvp(f, x, x);
        let at = Tensor::scalar(1.0);
        let others = [forward(&at).unwrap_err(), jit(forward)(&at).unwrap_err(), hvp(f, &at, &at).unwrap_err()];
        for error in errors(f).iter().chain(&others) {
            assert_error(error, ErrorKind::General, "Recurring", "needs that rule again");
            assert!(error.to_string().len() < 300, "{error}");
        }
    }
    assert_eq!(values(&gradient(|x| x.recurring(5, 1, 1), &Tensor::scalar(1.0))), [32.0]);
}

#[test]
fn an_override_is_not_seen_by_a_thread_that_differentiates_meanwhile() {
    let constant = BpropHandle::new("Brittle", |ib| Ok(vec![(ib.douts()[0] * 7.0).into()]));
    let slope = grad(|x: &Tensor| x.brittle());
    let (compiled, at, both) = (jit(&slope), Tensor::scalar(1.0), Barrier::new(2));
    // Nothing is asserted between the barriers, where a failure would leave the other thread waiting.
    let slopes = || {
        both.wait();
        let all: Vec<_> = (0..50).flat_map(|_| [slope(&at), compiled(&at)]).collect();
        both.wait();
        all.into_iter().flat_map(|slope| values(&slope.unwrap())).collect::<Vec<_>>()
    };
    let (inside, beside) = thread::scope(|scope| {
        let other = scope.spawn(slopes);
        (with_override(&constant, slopes), other.join().unwrap())
    });
    assert_eq!((inside, beside), (vec![7.0; 100], vec![2.0; 100]));
    assert_eq!(values(&compiled(&at).unwrap()), [2.0]);
}
