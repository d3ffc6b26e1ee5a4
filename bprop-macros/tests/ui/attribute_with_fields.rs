use bprop::prelude::*;

#[derive(Attribute, Clone, Debug)]
enum Padding {
    Same,
    Fixed(usize),
}

fn main() {}
