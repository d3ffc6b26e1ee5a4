use bprop::prelude::*;

#[primitive(inputs(x, w))]
struct Blend;

#[forward]
impl Blend {
    fn summation(x: &Abstract, _w: &Abstract) -> bprop::kernel::Summation {
        bprop::kernel::Summation::new([], x.shape())
    }
}

fn main() {}
