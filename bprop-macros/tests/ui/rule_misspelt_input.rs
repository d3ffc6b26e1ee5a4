use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(x: Node, yy: Node, dout: Node) -> Grads {
    Grads { x: dout * yy, y: dout * x }
}

fn main() {}
