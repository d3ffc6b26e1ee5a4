//! Negation of bools.

use crate::prelude::*;

/// Negates a bool tensor.
#[primitive(inputs(x), no_grad(x))]
pub struct LogicalNot;

#[forward]
impl LogicalNot {
    fn element(x: bool) -> bool {
        !x
    }
}
