use bprop::prelude::*;

#[derive(Tree)]
struct Layer {
    #[tree(freeze)]
    weight: Tensor,
}

fn main() {}
