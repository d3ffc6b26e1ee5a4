//! Logic on pairs of bools.

use crate::prelude::*;

/// True where both bool tensors are true.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct LogicalAnd;

#[forward]
impl LogicalAnd {
    fn element(x: bool, y: bool) -> bool {
        x & y
    }
}

/// True where at least one of two bool tensors is true.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct LogicalOr;

#[forward]
impl LogicalOr {
    fn element(x: bool, y: bool) -> bool {
        x | y
    }
}
