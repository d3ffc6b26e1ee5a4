use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(x: Node, y: Node, dout: Node) -> (Node, Node) {
    (dout * y, dout * x)
}

fn main() {}
