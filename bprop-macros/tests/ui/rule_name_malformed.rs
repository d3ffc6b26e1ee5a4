use bprop::prelude::*;

#[bprop("Mul and Div")]
fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
