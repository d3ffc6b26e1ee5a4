//! The inverse square root unit, an activation with a learnt bound, as the Python package `isru`.

use bprop::prelude::*;

bprop::v2::python_package!();

/// `x / sqrt(1 + alpha x²)`, which follows `x` near zero and levels off at `1 / sqrt(alpha)`.
#[primitive(inputs(x, alpha), domain(alpha = 0.5..2.0))]
pub struct Isru;

#[forward]
impl Isru {
    fn element<T: Real>(x: T, alpha: T) -> T {
        x / (T::ONE + alpha * x * x).sqrt()
    }
}

#[bprop("Isru")]
fn isru(x: Node, alpha: Node, dout: Node) -> Grads {
    let square = 1.0 + alpha * x * x;
    let dx = dout / (square * square.sqrt());
    Grads { x: dx, alpha: -0.5 * dx * x * x * x }
}
