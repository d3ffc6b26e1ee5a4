use bprop::prelude::*;

#[primitive(inputs(x, y))]
struct Blend;

#[forward]
impl Blend {
    fn element<T: Real>(x: T, y: T) -> T {
        x + y
    }

    fn view(x: View) -> View {
        x
    }
}

fn main() {}
