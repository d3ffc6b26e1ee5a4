use bprop::prelude::*;

#[primitive(inputs(xs..))]
struct Blend;

#[forward]
impl Blend {
    fn handover(_xs: &[Abstract]) -> bprop::kernel::arrays::Handover {
        bprop::kernel::arrays::Handover::Input
    }
}

fn main() {}
