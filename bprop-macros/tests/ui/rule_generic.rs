use bprop::prelude::*;

#[bprop("Mul", replace)]
fn mul<V: Operand>(x: V, y: V, dout: V) -> Grads {
    Grads { x: dout * y, y: dout * x }
}

fn main() {}
