//! What the author of a primitive or a rule can write, through the public API alone.

mod arrays;
mod containment;
mod declarations;
mod failures;
mod forward_passes;
mod helpers;
mod kernels;
mod resources;
mod rules;
mod structure;
mod trees;
mod views;

use bprop::prelude::*;
use bprop::{Error, ErrorKind};

/// The elements of an `f64` tensor.
#[track_caller]
fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec().unwrap()
}

/// The gradient of the sum of `f`, which the eager engine and the graph engine must agree on.
#[track_caller]
fn gradient<P: Tree>(f: impl Fn(&P) -> Tensor + Sync, primals: &P) -> P {
    let loss = |primals: &P| f(primals).sum();
    let (eager, compiled) = (grad(loss)(primals).unwrap(), jit(grad(loss))(primals).unwrap());
    let all_values = |tree: &P| tree.tensors().into_iter().map(values).collect::<Vec<_>>();
    assert_eq!(all_values(&eager), all_values(&compiled));
    eager
}

/// The error that a failed call left in its result.
#[track_caller]
fn failure(tensor: Tensor) -> Error {
    tensor.error().expect("the call should have failed").clone()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, primitive: &str, text: &str) {
    assert_eq!((error.kind(), error.primitive()), (kind, Some(primitive)), "{error}");
    assert!(error.to_string().contains(text), "{error}");
}
