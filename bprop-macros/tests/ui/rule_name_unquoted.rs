use bprop::prelude::*;

#[bprop(Mul)]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
