//! Joining the ranks' tensors.

use super::turn::{Movement, Turn};
use super::world::WORLD;
use crate::prelude::*;

/// The `x` of all ranks, joined along axis 0 in rank order. Their shapes must be the same.
///
/// A rank's gradient is its own block of the sum of all ranks' `dout`.
#[primitive(inputs(x), linear(x), effects, collective)]
pub struct AllGather {
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
    /// If given, the number of ranks that there must be.
    #[default(None)]
    pub rank_size: Option<usize>,
    /// Whether the gradient is divided by the number of ranks.
    #[default(false)]
    pub mean_flag: bool,
}

#[forward]
impl AllGather {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        let (ranks, rows) = (World::named(&self.group)?.size, x.shape()[x.shape().axis(0)?]);
        let stated = self.rank_size.unwrap_or(ranks);
        ensure!(stated == ranks, Value, "`rank_size` is {stated}, but the size of the group is {ranks}");
        Ok(x.with_shape(x.shape().with(0, rows.saturating_mul(ranks))))
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let call = format!("AllGather of {}", Abstract::new(T::DTYPE, x.shape()));
        Turn::of(&self.group, call)?.transfer(Movement::Gather, &x, &mut y)
    }

    fn tangent(&self, _x: Node, dx: Node) -> Node {
        self.call(dx)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), Sample::floats([2, 3]))]
    }
}

#[bprop("AllGather", native, fallback, complex)]
fn all_gather(mean_flag: bool, dout: Node) -> Result<Grads> {
    let term = if mean_flag { dout / World::join()?.size as f64 } else { dout };
    Ok(Grads { x: term.reduce_scatter(ReduceOp::Sum) })
}
