use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn compose(&mut self, x: Node, y: Node) -> Node {
        x + y
    }
}

fn main() {}
