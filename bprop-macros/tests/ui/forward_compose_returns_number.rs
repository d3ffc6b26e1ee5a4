use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn compose(_x: Node, _y: Node) -> f64 {
        0.0
    }
}

fn main() {}
