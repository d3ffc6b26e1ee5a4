//! Code that trips over the empty shape of a failed tensor shows that tensor's error.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bprop::ErrorKind::Value;
use bprop::prelude::*;
use bprop::{BpropHandle, with_override};

use crate::support::*;

const CAUSE: &str = "do not broadcast";

fn failed<V: Operand>(x: V) -> V {
    x.tile([2]) + x.tile([3])
}

#[test]
fn an_index_panics_with_the_error() {
    let shape = failed(Tensor::from([1.0])).shape();
    assert!(shape.is_empty() && shape[..].is_empty());
    let uses: [fn(Shape); 5] = [
        |shape| _ = shape[0],
        |shape| _ = &shape[1..],
        |mut shape| shape[0] = 1,
        |shape| _ = shape.around(0),
        |shape| _ = shape.inserting(1, 1),
    ];
    for act in uses {
        let panic = catch_unwind(|| act(shape.clone())).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(CAUSE));
    }
    let panic = catch_unwind(AssertUnwindSafe(|| scalar(1.0).shape()[0])).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("out of bounds"));
}

#[test]
fn what_is_made_from_the_shape_carries_the_error() {
    let x = Tensor::from([1.0]);
    let shape = failed(x.clone()).shape();
    assert_refused(shape.axis(0), Value, &[CAUSE]);
    for made in [Tensor::zeros(DType::F64, shape.clone()), Tensor::ones(DType::F64, shape.clone()), x.sum_to(shape)] {
        assert_refused(made.meta(), Value, &[CAUSE]);
    }
}

#[test]
fn every_transform_returns_the_error() {
    let reads: [fn(&Tensor) -> Tensor; 4] = [
        |x| x / failed(x.clone()).shape()[0] as f64,
        |x| x / *failed(x.clone()).shape().last().unwrap() as f64,
        |x| x / failed(x.clone()).rank().strict_sub(1) as f64,
        |x| x.tile([2]).reshape(failed(x.clone()).shape()),
    ];
    let (x, yes) = (Tensor::from([1.0]), Tensor::scalar(true));
    for f in reads {
        assert_fails(grad(f), &x, Value, &[CAUSE]);
        assert_fails(|x| jvp(f, x, x), &x, Value, &[CAUSE]);
        assert_fails(checkpoint(f), &x, Value, &[CAUSE]);
        assert_fails(jacobian(f), &x, Value, &[CAUSE]);
        assert_fails(|x| cond(&yes, || f(x), || f(x)), &x, Value, &[CAUSE]);
        assert_fails(|x| while_loop(x, |_| yes.clone(), f), &x, Value, &[CAUSE]);
        assert_fails(|x| scan(x, x, |carry, _| (f(carry), ())), &x, Value, &[CAUSE]);
    }
}

#[test]
fn a_rule_returns_the_error() {
    let rule = BpropHandle::new("Sin", |ib| Ok(vec![(ib.douts()[0] / failed(ib.douts()[0]).shape()[0] as f64).into()]));
    with_override(&rule, || assert_fails(grad(Tensor::sin), &Tensor::from([1.0]), Value, &["Sin", CAUSE]));
}

#[test]
fn an_earlier_failure_is_not_blamed_for_another_panic() {
    _ = failed(Tensor::from([1.0])).shape();
    let slope = grad(|x: &Tensor| x / x.shape()[0] as f64);
    assert!(catch_unwind(AssertUnwindSafe(|| slope(&scalar(1.0)))).is_err());
}
