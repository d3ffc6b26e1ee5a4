use bprop::prelude::*;

#[bprop("Mul", falback)]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
