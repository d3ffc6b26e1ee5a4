use bprop::prelude::*;

#[bprop("Mul", replace)]
async fn mul(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
