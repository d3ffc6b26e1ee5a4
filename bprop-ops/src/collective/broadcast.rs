//! One rank's tensors on every rank.

use super::turn::{Movement, Turn};
use super::world::WORLD;
use crate::prelude::*;

/// The `xs` of one rank, on every rank. The others give tensors of the same shapes. All share a dtype.
///
/// The root's gradient is the sum of all ranks' `dout`, and the others' is 0.
#[primitive(inputs(xs..), outputs(ys..), linear(xs), effects, collective)]
pub struct Broadcast {
    /// The rank whose tensors are sent.
    pub root_rank: usize,
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
}

#[forward]
impl Broadcast {
    fn infer(&self, xs: &[Abstract]) -> Result<Vec<Abstract>> {
        let (root, ranks) = (self.root_rank, World::named(&self.group)?.size);
        ensure!(root < ranks, Value, "`root_rank` is {root}, but the size of the group is {ranks}");
        ensure!(!xs.is_empty(), Value, "needs at least one tensor");
        Ok(xs.to_vec())
    }

    fn kernel<T: Element>(&self, xs: Vec<In<T>>, mut ys: Vec<Unfilled<T>>) -> Result<()> {
        let root = self.root_rank;
        let metas: Vec<String> = xs.iter().map(|x| Abstract::new(T::DTYPE, x.shape()).to_string()).collect();
        let mut turn = Turn::of(&self.group, format!("Broadcast from rank {root} of {}", metas.join(", ")))?;
        xs.iter().zip(&mut ys).try_for_each(|(x, y)| turn.transfer(Movement::Broadcast { root }, x, y))
    }

    fn tangent(&self, _xs: Vec<Node>, dxs: Vec<Node>) -> Many<Node> {
        self.call(dxs)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new(0), [Sample::floats([2]), Sample::floats([1, 3])])]
    }
}

#[bprop("Broadcast", complex)]
fn broadcast(ib: &Builder, xs: Vec<Node>, root_rank: usize, dout: Many<Node>) -> Result<Grads> {
    // A selection rather than a symbolic zero, so that higher derivatives make the same calls on every rank.
    let is_root = Node::constant(&Tensor::scalar(World::join()?.rank == root_rank));
    let gradient = |(x, dout): (Node, Node)| match ib.needs_grad(x) {
        true => is_root.select(dout.all_reduce(ReduceOp::Sum), 0.0),
        false => x.out_zeros(),
    };
    Ok(Grads { xs: xs.into_iter().zip(dout).map(gradient).collect() })
}
