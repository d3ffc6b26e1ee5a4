use bprop::prelude::*;

#[bprop("Mul")]
struct MulRule;

fn main() {}
