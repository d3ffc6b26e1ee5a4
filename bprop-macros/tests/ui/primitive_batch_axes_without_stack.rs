use bprop::prelude::*;

#[primitive(inputs(x), batch(fold(x), axes(axis)))]
struct Foo {
    axis: i64,
}

fn main() {}
