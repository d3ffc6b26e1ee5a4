use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn compose(x: Node) -> Node {
        x
    }
}

fn main() {}
