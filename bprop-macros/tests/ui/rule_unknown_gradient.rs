use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x, z: dout }
}

fn main() {}
