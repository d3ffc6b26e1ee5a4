use bprop::prelude::*;

#[derive(Attribute, Clone, Debug)]
enum Padding {
    Same,
    #[attribute(name = "same")]
    Equal,
}

fn main() {}
