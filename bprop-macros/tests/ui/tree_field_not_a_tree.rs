use bprop::prelude::*;

#[derive(Tree)]
struct Layer {
    weight: Tensor,
    name: String,
}

fn main() {}
