use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: 0.0 }
}

fn main() {}
