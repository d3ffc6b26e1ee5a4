//! Weights of which every rank holds a copy.

use super::rows::sum_over_ranks;
use super::world::WORLD;
use crate::prelude::*;

/// `x` itself, as a weight of which every rank holds a copy: its gradient is the sum of all ranks' `dout`.
///
/// A row-sparse `dout` stays so: the ranks join their lists of rows. A tangent, which stands for a change of every
/// copy, passes through unchanged. The Rust type is `MirrorOperator`.
#[primitive(
    name = "_MirrorOperator",
    inputs(x),
    collective,
    row_sparse_dout,
    methods(mirror(), mirror_mean(mean_flag = true))
)]
pub struct MirrorOperator {
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
    /// The number of copies, by default that of the ranks. With 1, the gradient is `dout` and nothing is sent.
    #[default(None)]
    pub dev_num: Option<usize>,
    /// Whether the gradient is divided by `dev_num`.
    #[default(false)]
    pub mean_flag: bool,
}

#[forward]
impl MirrorOperator {
    fn validate(&self, _x: &Abstract) -> Result<()> {
        ensure!(self.dev_num != Some(0), Value, "`dev_num` must be 1 or more");
        World::named(&self.group).map(drop)
    }

    fn view(x: View) -> View {
        x
    }

    fn tangent(_x: Node, dx: Node) -> Node {
        dx
    }

    fn samples() -> Vec<Sample> {
        [false, true].sampled(|mean_flag| Sample::new(Self { mean_flag, ..Self::default() }, Sample::floats([3])))
    }
}

#[bprop("MirrorOperator", native, fallback, complex)]
fn mirror(dev_num: Option<usize>, mean_flag: bool, dout: Node) -> Result<Grads> {
    let copies = dev_num.unwrap_or(World::join()?.size);
    Ok(Grads { x: if copies == 1 { dout } else { sum_over_ranks(dout, mean_flag.then_some(copies)) } })
}
