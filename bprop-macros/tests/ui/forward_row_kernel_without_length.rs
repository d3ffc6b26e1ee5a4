use bprop::prelude::*;

#[primitive(inputs(x))]
struct Blend;

#[forward]
impl Blend {
    fn row_kernel<T: Real>(x: &[T], y: &mut [T]) {
        y.copy_from_slice(x);
    }
}

fn main() {}
