use bprop::prelude::*;

#[bprop("Neg", holomorphic, complex)]
fn neg(dout: Node) -> Grads {
    Grads { x: -dout }
}

fn main() {}
