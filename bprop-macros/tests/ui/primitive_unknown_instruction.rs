use bprop::prelude::*;

#[primitive(inputs(x), instruction(mull))]
struct Scale {
    factor: f64,
}

#[forward]
impl Scale {
    fn element<T: Real>(&self, x: T) -> T {
        x * T::of(self.factor)
    }
}

#[bprop("Scale")]
fn scale(factor: f64, dout: Node) -> Grads {
    Grads { x: dout * factor }
}

fn main() {}
