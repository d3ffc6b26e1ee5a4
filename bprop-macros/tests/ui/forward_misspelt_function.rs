use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn elemnet<T: Real>(x: T, y: T) -> T {
        x + y
    }
}

fn main() {}
