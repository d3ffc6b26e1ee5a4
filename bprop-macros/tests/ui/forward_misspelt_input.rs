use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn element<T: Real>(x: T, z: T) -> T {
        x + z
    }
}

fn main() {}
