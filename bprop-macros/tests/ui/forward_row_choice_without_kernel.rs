use bprop::prelude::*;

#[primitive(inputs(x))]
struct Blend;

#[forward]
impl Blend {
    fn uses_row_kernel(_x: &Abstract) -> bool {
        true
    }

    fn row_kernel<T: Real>(x: &[T], y: &mut [T], _length: usize) {
        y.copy_from_slice(x);
    }
}

fn main() {}
