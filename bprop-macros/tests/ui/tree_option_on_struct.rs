use bprop::prelude::*;

#[derive(Tree)]
#[tree(frozen)]
struct Layer {
    weight: Tensor,
}

fn main() {}
