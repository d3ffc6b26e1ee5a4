use bprop::prelude::*;

#[primitive(inputs(x))]
struct Scale {
    factor: f64,
}

#[bprop("Scale")]
fn scale(factor: f64, dout: Node) -> Grads {
    Grads { x: dout * factor }
}

fn main() {}
