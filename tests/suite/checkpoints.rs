//! `checkpoint` changes no derivative, and computes again what it does not save.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::ErrorKind;
use bprop::prelude::*;

use crate::support::*;

fn block(x: &Tensor, weight: &Tensor) -> Tensor {
    (x.matmul(weight).tanh().dropout(random_key(3), 0.25) * x).softmax(-1) + x.reshape([3, 2]).sum()
}

/// Three blocks that capture their weight.
fn model(is_checkpointed: bool) -> impl Fn(&(Tensor, Tensor)) -> Result<Tensor> + Sync + Copy {
    move |(x, weight)| {
        let block = |x: &Tensor| block(x, weight);
        let step = |x: Tensor, _| if is_checkpointed { checkpoint(block)(&x) } else { Ok(block(&x)) };
        Ok((0..3).try_fold(x.clone(), step)?.sin().sum())
    }
}

fn point(seed: u64) -> (Tensor, Tensor) {
    let [x, weight] = random_key(seed).split_key(2usize).array();
    (x.random_normal(DType::F64, [2, 3]), weight.random_normal(DType::F64, [3, 3]))
}

#[test]
fn derivatives_of_every_order_are_unchanged() {
    type Point = (Tensor, Tensor);
    let derivatives = |f| {
        move |at: &Point| {
            let along = |f: &dyn Fn(&Point) -> Result<Point>, at: &Point| jvp(f, at, &point(1)).map(|pair| pair.1);
            let slope = |at: &Point| grad(f)(at).map(|(x, weight)| x.square().sum() + weight.sin().sum());
            let bend = |at: &Point| grad(slope)(at).map(|(x, weight)| x.sum() * weight.sum());
            let forward = |at: &Point| jvp(f, at, &point(2)).map(|pair| pair.1);
            Ok((grad(f)(at)?, grad(slope)(at)?, grad(bend)(at)?, along(&grad(f), at)?, grad(forward)(at)?))
        }
    };
    assert_gives(derivatives(model(true)), &point(0), &values(&derivatives(model(false))(&point(0)).unwrap()));
    assert_close(
        &values(&grad(jit(model(true)))(&point(0)).unwrap()),
        &values(&grad(model(false))(&point(0)).unwrap()),
    );
}

#[test]
fn checkpoints_nest_and_hold_control_flow_and_derivatives() {
    let inner = checkpoint(|x: &Tensor| cond(&x.greater(0.0), || x * x * x, || -x));
    let outer = checkpoint(|x: &Tensor| Ok(grad(&inner)(x)? * jit(&inner)(x)?));
    assert_gives(grad(&outer), &scalar(2.0), &[240.0]);
    assert_gives(grad(&outer), &scalar(-2.0), &[1.0]);

    let product = |xs: &Tensor| Ok(scan(&scalar(1.0), xs, |a, x| checkpoint(|a: &Tensor| ((a * x).abs(), ()))(a))?.0);
    assert_gives(grad(product), &Tensor::from(vec![2.0; 10]), &[512.0; 10]);
}

static RUNS: AtomicUsize = AtomicUsize::new(0);

/// `exp`, which counts its runs.
#[primitive(inputs(x))]
struct CountedExp;

#[forward]
impl CountedExp {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(x: In<f64>, mut y: Unfilled<f64>) {
        RUNS.fetch_add(1, Relaxed);
        y.iter_mut().zip(x.iter()).for_each(|(y, x)| *y = x.exp());
    }
}

#[bprop("CountedExp")]
fn counted_exp(out: Node, dout: Node) -> Grads {
    Grads { x: dout * out }
}

#[test]
fn the_backward_pass_runs_the_function_once_more() {
    let f = checkpoint(|x: &Tensor| x.counted_exp().square());
    for result in in_every_engine(value_and_grad(&f), &scalar(0.0)) {
        assert_eq!(values(&result.unwrap()), [1.0, 2.0]);
    }
    assert_eq!(RUNS.swap(0, Relaxed), 3 * 2);

    let (_, pullback) = vjp(&f, &scalar(0.0)).unwrap();
    assert_eq!(RUNS.load(Relaxed), 1);
    assert_eq!([1.0, 2.0].map(|dout| values(&pullback.apply(&scalar(dout)).unwrap())), [[2.0], [4.0]]);
    assert_eq!(RUNS.load(Relaxed), 3);
}

#[test]
fn an_effect_runs_once_or_is_refused() {
    let counter = scalar(2.0).to_parameter();
    let f = checkpoint(|x: &Tensor| {
        let before = counter.load();
        counter.assign(&before + 1.0);
        (x * before).square()
    });
    assert_eq!(values(&(grad(&f)(&scalar(1.0)).unwrap(), counter.load())), [8.0, 3.0]);
    assert_refused(jit(grad(&f))(&scalar(1.0)), ErrorKind::General, &["Load", "checkpoint", "checkpoints.rs"]);
}

#[test]
fn a_value_that_leaves_by_another_way_keeps_its_gradient() {
    let f = |x: &Tensor| {
        let kept = std::cell::OnceCell::new();
        checkpoint(|x: &Tensor| kept.get_or_init(|| (x * x).square()).sin())(x)?;
        Ok(kept.get().cloned().unwrap())
    };
    assert_eq!(values(&grad(f)(&scalar(2.0)).unwrap()), [32.0]);
}
