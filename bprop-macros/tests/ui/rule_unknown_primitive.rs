use bprop::prelude::*;

#[bprop("Mull")]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
