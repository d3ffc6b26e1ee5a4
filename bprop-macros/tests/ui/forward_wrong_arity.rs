use bprop::prelude::*;

#[primitive(inputs(x, y?))]
struct Blend;

#[forward]
impl Blend {
    fn compose(x: Node, y: Node) -> Node {
        x + y
    }
}

fn main() {}
