use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn element<T: Real>(x: T, y: T) -> Result<T> {
        Ok(x + y)
    }
}

fn main() {}
