use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(ib: &mut Builder, x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
