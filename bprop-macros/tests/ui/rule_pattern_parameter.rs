use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul((x, y): (Node, Node), dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
