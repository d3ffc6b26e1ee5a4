//! A program that depends on the crate with the rules but never names it, so that it is not linked.

use bprop::prelude::*;
use linked_primitives::CubeExt;

#[test]
fn the_error_for_a_missing_rule_says_how_to_link_it() {
    let message = grad(|x: &Tensor| x.cube())(&Tensor::scalar(2.0)).unwrap_err().to_string();
    assert!(message.contains("Cube") && message.contains("use that_crate as _"), "{message}");
}
