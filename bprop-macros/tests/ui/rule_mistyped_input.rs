use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul(x: Tensor, dout: Node) -> Grads {
    println!("{x:?}");
    Grads { x: dout, y: dout }
}

fn main() {}
