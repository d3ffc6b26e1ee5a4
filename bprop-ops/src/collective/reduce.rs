//! Reductions across the ranks.

use bprop::ndarray::IxDyn;

use super::rows::{add_rows_of_all, sum_over_ranks};
use super::turn::{Agreement, Movement, Turn};
use super::world::WORLD;
use crate::compute::scratch::{collected, filled, reserved};
use crate::prelude::*;

/// How the ranks' elements are combined.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Their sum.
    Sum,
    /// The largest, or NaN if any is. Each rank that ties for it gets the whole gradient.
    Max,
    /// The smallest, likewise.
    Min,
    /// Their product. Its derivatives never divide, so they are exact at zeros.
    Prod,
}

impl ReduceOp {
    const ALL: [Self; 4] = [Self::Sum, Self::Max, Self::Min, Self::Prod];

    /// An `AllReduce`, as the ranks describe it to each other.
    #[inline(never)]
    pub(super) fn described(self, x: &Abstract) -> String {
        format!("AllReduce({self:?}) of {x}")
    }

    /// `factor` times the derivative of the reduction in this rank's `x`. `reduced` gives the whole result.
    fn scaled(self, factor: Node, x: Node, reduced: impl FnOnce() -> Node) -> Result<Node> {
        Ok(match self {
            Self::Sum => factor,
            Self::Max | Self::Min => x.equal(reduced()).select(factor, 0.0),
            Self::Prod => factor * product_of_others(x)?,
        })
    }

    fn require_sum(self, x: Node) -> Result<()> {
        ensure!(self == Self::Sum, Type, "can only sum {}", x.dtype());
        Ok(())
    }

    /// What this rank adds to the tangent of the whole result.
    fn share_of_tangent(self, x: Node, dx: Node) -> Result<Node> {
        self.scaled(dx, x, || x.stop_gradient().all_reduce(self))
    }
}

fn product_of_others(x: Node) -> Result<Node> {
    let world = World::join()?;
    let mut column = vec![1; x.rank() + 1];
    column[0] = world.size;
    let is_own = Tensor::from_vec(column, (0..world.size).map(|rank| rank == world.rank).collect());
    Ok(Node::constant(&is_own).select(1.0, x.expand_dims(0).all_gather()).prod_over([0]))
}

/// Combines the `x` of all ranks, element by element, and gives every rank the result. It takes floats or integers.
///
/// The gradient of a sum is the sum of all ranks' `dout`, and is row-sparse where `dout` is.
#[primitive(inputs(x), effects, collective, row_sparse_dout, methods(all_reduce(op)))]
pub struct AllReduce {
    /// `"sum"`, `"max"`, `"min"` or `"prod"`. Each rank that ties for an extreme gets the whole gradient.
    #[default(ReduceOp::Sum)]
    pub op: ReduceOp,
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
}

#[forward]
impl AllReduce {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        World::named(&self.group).map(|_| x.clone())
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let mut turn = Turn::take(World::named(&self.group)?);
        match turn.agree(&[self.op.described(&Abstract::new(T::DTYPE, x.shape()))], false)?.by_rows {
            true => add_rows_of_all(&mut turn, x.shape(), &x, &mut y),
            false => turn.transfer(Movement::Reduce(self.op), &x, &mut y),
        }
    }

    fn bucket(&self, xs: &[Tensor]) -> Result<Vec<Tensor>> {
        let calls = xs.iter().map(|x| Ok(self.op.described(&x.meta()?))).collect::<Result<Vec<_>>>()?;
        let (mut turn, mut ys) = (Turn::take(World::named(&self.group)?), Vec::new());
        while let rest @ [first, ..] = &xs[ys.len()..] {
            let Agreement { calls: count, by_rows } = turn.agree(&calls[ys.len()..], false)?;
            let ready = &rest[..count];
            ys.extend(match first.dtype() {
                // Without MPI there is one rank, and saying so keeps the other arms out of the build.
                _ if !cfg!(feature = "mpi") || turn.world.size == 1 => ready.to_vec(),
                DType::F32 => self.in_one_message::<f32>(&mut turn, ready, by_rows)?,
                DType::F64 => self.in_one_message::<f64>(&mut turn, ready, by_rows)?,
                DType::I32 => self.in_one_message::<i32>(&mut turn, ready, by_rows)?,
                DType::I64 => self.in_one_message::<i64>(&mut turn, ready, by_rows)?,
                other => return Err(error!(Type, "takes f32, f64, i32 or i64, not {other}")),
            });
        }
        Ok(ys)
    }

    fn tangent(&self, x: Node, dx: Node) -> Result<Node> {
        Ok(self.op.share_of_tangent(x, dx)?.all_reduce(ReduceOp::Sum))
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        self.op.require_sum(x)?;
        Ok(self.call::<Node>(x.real()).with_imag(self.call::<Node>(x.imag())))
    }

    fn samples() -> Vec<Sample> {
        let with_zero = || Tensor::from_vec([2, 2], vec![0.0, 1.5, -2.0, 0.5]);
        ReduceOp::ALL.sampled(|op| Sample::new(Self { op, ..Self::default() }, with_zero()))
    }
}

impl AllReduce {
    /// With `by_rows` there is one tensor, since a rank that holds it row-sparse offers no other.
    #[inline(never)]
    fn in_one_message<T: Number>(&self, turn: &mut Turn, xs: &[Tensor], by_rows: bool) -> Result<Vec<Tensor>> {
        let mut joined = reserved::<T>(xs.iter().map(Operand::size).sum())?;
        for x in xs {
            match x.as_ndarray::<T, IxDyn>()?.as_slice() {
                Some(elements) => joined.extend_from_slice(elements),
                None => joined.append(&mut x.to_vec()?),
            }
        }
        let mut reduced = filled(T::ZERO, joined.len())?;
        match by_rows {
            true => add_rows_of_all(turn, &xs[0].shape(), &joined, &mut reduced)?,
            false => turn.transfer(Movement::Reduce(self.op), &joined, &mut reduced)?,
        }
        let mut rest = &reduced[..];
        let mut next = |count: usize| collected(rest.split_off(..count).unwrap_or_default().iter().copied());
        xs.iter().map(|x| Ok(Tensor::from_vec(x.shape(), next(x.size())?))).collect()
    }
}

#[bprop("AllReduce", native, fallback, complex)]
fn all_reduce(x: Node, op: ReduceOp, out: Node, dout: Node) -> Result<Grads> {
    let dout = if op != ReduceOp::Sum && dout.is_row_sparse() { RowTensorToDense.call(dout) } else { dout };
    Ok(Grads { x: op.scaled(sum_over_ranks(dout, None), x, || out)? })
}

/// Combines the `x` of all ranks as `AllReduce` does, cuts the result along axis 0 into a block for each rank, and
/// gives each its own. The number of ranks must divide the extent of that axis.
#[primitive(inputs(x), effects, collective, methods(reduce_scatter(op)))]
pub struct ReduceScatter {
    /// `"sum"`, `"max"`, `"min"` or `"prod"`.
    #[default(ReduceOp::Sum)]
    pub op: ReduceOp,
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
}

#[forward]
impl ReduceScatter {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        let (ranks, rows) = (World::named(&self.group)?.size, x.shape()[x.shape().axis(0)?]);
        ensure!(rows.is_multiple_of(ranks), Value, "cannot cut axis 0 of {x} into equal blocks for {ranks} ranks");
        Ok(x.with_shape(x.shape().with(0, rows / ranks)))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let call = format!("ReduceScatter({:?}) of {}", self.op, Abstract::new(T::DTYPE, x.shape()));
        Turn::of(&self.group, call)?.transfer(Movement::ReduceScatter(self.op), &x, &mut y)
    }

    fn tangent(&self, x: Node, dx: Node) -> Result<Node> {
        Ok(self.op.share_of_tangent(x, dx)?.reduce_scatter(ReduceOp::Sum))
    }

    #[complex]
    fn of_complex(&self, x: Node) -> Result<Node> {
        self.op.require_sum(x)?;
        Ok(self.call::<Node>(x.real()).with_imag(self.call::<Node>(x.imag())))
    }

    fn samples() -> Vec<Sample> {
        ReduceOp::ALL.sampled(|op| Sample::new(Self { op, ..Self::default() }, Sample::floats([4, 2])))
    }
}

#[bprop("ReduceScatter", complex)]
fn reduce_scatter(x: Node, op: ReduceOp, out: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: op.scaled(dout.all_gather(), x, || out.stop_gradient().all_gather())? })
}
