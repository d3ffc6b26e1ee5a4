use bprop::prelude::*;

#[primitive(inputs(x))]
struct Scale {
    factor: f32,
}

#[forward]
impl Scale {
    fn element<T: Real>(&self, x: T) -> T {
        x * T::of(self.factor.into())
    }
}

fn main() {}
