use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn compose(x: Node, _y: Tensor) -> Node {
        x
    }
}

fn main() {}
