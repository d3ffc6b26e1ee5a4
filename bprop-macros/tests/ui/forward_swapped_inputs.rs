use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn compose(y: Node, x: Node) -> Node {
        x - y
    }
}

fn main() {}
