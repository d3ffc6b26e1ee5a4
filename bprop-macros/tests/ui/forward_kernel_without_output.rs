use bprop::prelude::*;

#[primitive(inputs(x))]
struct Blend;

#[forward]
impl Blend {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel<T: Real>(x: In<T>) -> Vec<T> {
        x.to_vec()
    }
}

fn main() {}
