use bprop::prelude::*;

#[primitive(inputs(x))]
struct Blend;

#[forward]
impl Blend {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel<T: Real>(x: &[T], mut y: Out<T>) {
        y.copy_from_slice(x);
    }
}

fn main() {}
