use bprop::prelude::*;

#[bprop("Reshape", replace)]
fn reshape(shape: &[usize], dout: Node) -> Grads {
    Grads { x: dout.reshape(shape) }
}

fn main() {}
