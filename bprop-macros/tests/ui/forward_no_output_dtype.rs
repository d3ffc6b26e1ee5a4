use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn element<T: Real, U: Real>(x: T, y: T) -> U {
        (x + y).cast()
    }
}

fn main() {}
