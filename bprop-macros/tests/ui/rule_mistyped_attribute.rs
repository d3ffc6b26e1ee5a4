use bprop::prelude::*;

#[bprop("Concat", replace)]
fn concat(axis: f64, dout: Node) -> Grads {
    Grads { xs: vec![dout * axis] }
}

fn main() {}
