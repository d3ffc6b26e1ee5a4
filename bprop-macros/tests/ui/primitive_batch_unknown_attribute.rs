use bprop::prelude::*;

#[primitive(inputs(x), batch(stack(x), axes(axes)))]
struct Foo {
    axis: i64,
}

fn main() {}
