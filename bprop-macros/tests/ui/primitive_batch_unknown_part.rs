use bprop::prelude::*;

#[primitive(inputs(x), batch(stak(x)))]
struct Foo;

fn main() {}
