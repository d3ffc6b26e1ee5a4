//! What the tests share.

use bprop::prelude::*;
use bprop::v2::num_complex::Complex64;
use bprop::{ErrorKind, Outcome};

pub fn scalar(value: f64) -> Tensor {
    Tensor::scalar(value)
}

/// A complex element is two numbers.
pub fn values(tree: &impl Tree) -> Vec<f64> {
    let numbers = |tensor: &Tensor| match tensor.to_vec::<Complex64>() {
        Ok(all) => all.iter().flat_map(|z| [z.re, z.im]).collect(),
        Err(_) if tensor.dtype() == DType::C64 => values(&tensor.cast(DType::C128)),
        Err(_) => tensor.cast(DType::F64).to_vec::<f64>().unwrap(),
    };
    tree.tensors().into_iter().flat_map(numbers).collect()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64]) {
    let close =
        |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 1e-11 * b.abs().max(1.0) || (a.is_nan() && b.is_nan());
    let first = found.iter().zip(expected).position(|pair| !close(pair)).map(|at| (at, found[at], expected[at]));
    assert!(found.len() == expected.len() && first.is_none(), "first at {first:?}: {found:?} is not {expected:?}");
}

/// Runs `f` eagerly, compiled, and compiled without simplification.
pub fn in_every_engine<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync, at: &P) -> [Result<O::Value>; 3] {
    [f(at).into_result(), jit(&f)(at), bprop::program::without_simplification(|| jit(&f)(at))]
}

#[track_caller]
pub fn assert_gives<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync, at: &P, expected: &[f64]) {
    for (engine, result) in ["eager", "compiled", "not simplified"].into_iter().zip(in_every_engine(f, at)) {
        println!("{engine}");
        assert_close(&values(&result.unwrap()), expected);
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
}

#[track_caller]
pub fn assert_fails<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync, at: &P, kind: ErrorKind, words: &[&str]) {
    for result in in_every_engine(f, at) {
        assert_refused(result, kind, words);
    }
}

/// What `work` gives for each item, in some order.
pub fn on_two_threads<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let half = |first: usize| items.iter().skip(first).step_by(2).map(&work).collect::<Vec<R>>();
    std::thread::scope(|threads| {
        let other = threads.spawn(|| half(1));
        half(0).into_iter().chain(other.join().unwrap()).collect()
    })
}

/// The identity, with no gradient rule.
#[primitive(inputs(x))]
pub struct Foo;

#[forward]
impl Foo {
    fn element<T: Real>(x: T) -> T {
        x
    }
}
