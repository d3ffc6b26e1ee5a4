use bprop::prelude::*;

#[primitive(inputs(xs..))]
struct Blend;

#[forward]
impl Blend {
    fn handover(_xs: &[Abstract]) -> bprop::v2::kernel::arrays::Handover {
        bprop::v2::kernel::arrays::Handover::Input
    }
}

fn main() {}
