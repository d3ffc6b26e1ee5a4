use bprop::prelude::*;

#[primitive(inputs(a, b, c, d), outputs(p, q, r, s, t, u))]
struct Blend;

#[forward]
impl Blend {
    fn element<T: Real>(a: T, b: T, c: T, d: T) -> (T, T, T, T, T, T) {
        (a, b, c, d, a, b)
    }
}

fn main() {}
