use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn element<T>(x: T, _y: T) -> T {
        x
    }
}

fn main() {}
