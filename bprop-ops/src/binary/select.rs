//! Choosing between values.

use crate::prelude::*;

/// `x` where `condition` is true, and `y` elsewhere. The side not chosen has no effect, even if it is NaN, and gets a
/// gradient of 0.
#[primitive(inputs(condition, x, y), outputs(out), no_grad(condition), linear(x, y))]
pub struct Select;

#[forward]
impl Select {
    fn element<T: Element>(condition: bool, x: T, y: T) -> T {
        if condition { x } else { y }
    }
}

#[bprop("Select")]
fn select(condition: Node, dout: Node) -> Grads {
    Grads { x: condition.select(dout, 0.0), y: condition.select(0.0, dout) }
}
