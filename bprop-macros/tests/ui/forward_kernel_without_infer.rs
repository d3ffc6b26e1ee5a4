use bprop::prelude::*;

#[primitive(inputs(x))]
struct Blend;

#[forward]
impl Blend {
    fn kernel<T: Real>(x: In<T>, mut y: Out<T>) {
        y.copy_from_slice(&x);
    }
}

fn main() {}
