use bprop::prelude::*;

#[primitive(inputs(x, mask), no_grad(mask))]
struct Keep;

#[forward]
impl Keep {
    fn element<T: Real>(x: T, mask: bool) -> T {
        if mask { x } else { T::ZERO }
    }
}

#[bprop("Keep")]
fn keep(mask: Node, dout: Node) -> Grads {
    Grads { x: dout.keep(mask), mask: dout }
}

fn main() {}
