//! Rules for other crates' primitives. Nothing here is public, so only the registry leads to them.
//!
//! Some are wrong on purpose, so that a test can tell which rule ran.

#![deny(missing_docs, warnings)]
#![forbid(unsafe_code)]

use bprop::prelude::*;
use linked_primitives::{Contested, Triple};

#[bprop("linked_primitives::Cube")]
fn cube(x: Node, factor: f64, dout: Node) -> Grads {
    Grads { x: dout * x * x * (3.0 * factor) }
}

#[bprop("Neg", replace)]
fn neg(dout: Node) -> Grads {
    Grads { x: dout * -100.0 }
}

#[bprop("Contested")]
fn contested(dout: Node) -> Grads {
    Grads { x: dout + dout }
}

#[bprop("Triple", fallback)]
fn triple(dout: Node) -> Grads {
    Grads { x: dout * 300.0 }
}
