use bprop::prelude::*;

#[primitive(inputs(x), batch(stack(x), fold(x)))]
struct Foo;

fn main() {}
