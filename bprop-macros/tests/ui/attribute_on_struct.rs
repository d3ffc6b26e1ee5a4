use bprop::prelude::*;

#[derive(Attribute, Clone, Debug)]
struct Mesh {
    points: Vec<f64>,
}

fn main() {}
