use bprop::prelude::*;

#[primitive(inputs(x))]
enum Scale {
    Up,
    Down,
}

fn main() {}
