//! Sums of row-sparse gradients: the ranks gather their lists of rows, which may differ in length.

use super::turn::{Movement, Turn};
use super::world::WORLD;
use crate::compute::scratch::{filled, reserved};
use crate::index::rows::Rows;
use crate::prelude::*;

/// The sum of all ranks' `dout`, over `divisor`, in the layout that `dout` has on this rank.
pub(super) fn sum_over_ranks(dout: Node, divisor: Option<usize>) -> Node {
    // Each rank divides its own term, whatever its form. A mean then overflows only if it is out of range itself.
    let scaled = |values: Node| divisor.map_or(values, |divisor| values / divisor as f64);
    if !dout.is_row_sparse() {
        return scaled(dout).all_reduce(ReduceOp::Sum);
    }
    let (indices, values) = (dout.row_indices(), scaled(dout.row_values()));
    let counts: Node = AllGatherRowCounts { dense_shape: dout.shape().to_vec() }.call(values);
    indices.all_gather_v(counts).row_tensor(values.all_gather_v(counts), dout.shape())
}

/// The part of a rank whose term is dense, or zero, in a sum that another rank does by rows. It makes the transfers
/// of [`sum_over_ranks`] with its rows that are not all zeros.
pub(super) fn add_rows_of_all<T: Number>(turn: &mut Turn, shape: &[usize], x: &[T], sum: &mut [T]) -> Result<()> {
    let width = shape[1..].iter().product::<usize>().max(1);
    let is_held = |row: &[T]| row.iter().any(|&value| value != T::ZERO);
    let held = x.chunks(width).filter(|row| is_held(row)).count();
    let mut counts = vec![0; turn.world.size];
    turn.transfer(Movement::Gather, &[held as i64], &mut counts)?;
    // A rank that finds no memory here has left no transfer half done, since the next starts with an agreement.
    let (mut indices, mut values) = (reserved(held)?, reserved(held * width)?);
    for (row, index) in x.chunks(width).zip(0i64..) {
        if is_held(row) {
            indices.push(index);
            values.extend_from_slice(row);
        }
    }
    let total = counts.iter().sum::<i64>() as usize;
    let mut all_indices = filled(0, total)?;
    let mut all_values = filled(T::ZERO, total.saturating_mul(shape[1..].iter().product()))?;
    gather_rows(turn, &counts, &[], &indices, &mut all_indices)?;
    gather_rows(turn, &counts, &shape[1..], &values, &mut all_values)?;
    sum.fill(T::ZERO);
    Rows::leading(all_indices.into(), shape, 1).add(&all_values, sum);
    Ok(())
}

fn gather_rows<T: Element>(turn: &mut Turn, counts: &[i64], row: &[usize], x: &[T], y: &mut [T]) -> Result<()> {
    let sizes = agree_on_sizes(turn, counts, row, T::DTYPE)?;
    turn.transfer(Movement::GatherUneven(&sizes), x, y)
}

/// The elements that each rank sends.
#[inline(never)]
fn agree_on_sizes(turn: &mut Turn, counts: &[i64], row: &[usize], dtype: DType) -> Result<Vec<usize>> {
    turn.agree(&[format!("AllGatherV of {counts:?} rows of {}", Abstract::new(dtype, row))], false)?;
    Ok(counts.iter().map(|&count| count as usize * row.iter().product::<usize>()).collect())
}

/// How many rows each rank lists, given the `values` of a row-sparse tensor. The rules of `AllReduce` and
/// `_MirrorOperator` start a sparse sum with it; a rank whose term is dense answers with its `AllReduce`.
#[primitive(inputs(values), no_grad(values), effects, methods())]
struct AllGatherRowCounts {
    /// The shape of the sum.
    dense_shape: Vec<usize>,
}

#[forward]
impl AllGatherRowCounts {
    fn infer(&self, values: &Abstract) -> Result<Abstract> {
        let fits = values.rank() > 0 && self.dense_shape.get(1..) == Some(&values.shape()[1..]);
        ensure!(fits, Value, "{values} are not rows of a tensor of shape {:?}", self.dense_shape);
        Ok(Abstract::new(DType::I64, [World::join()?.size]))
    }

    fn kernel(&self, values: Tensor, mut y: Unfilled<i64>) -> Result<()> {
        let mut turn = Turn::take(World::join()?);
        turn.agree(&[ReduceOp::Sum.described(&Abstract::new(values.dtype(), &self.dense_shape))], true)?;
        turn.transfer(Movement::Gather, &[values.shape()[0] as i64], &mut y)
    }
}

/// `AllGather` for ranks that hold different numbers of rows. `output_split_sizes` lists those, alike on every rank.
#[primitive(inputs(x, output_split_sizes), no_grad(output_split_sizes), linear(x), effects, collective)]
pub struct AllGatherV {
    /// The ranks that take part. The only group is that of all ranks.
    #[default(WORLD.into())]
    pub group: String,
}

#[forward]
impl AllGatherV {
    fn infer(&self, x: &Abstract, output_split_sizes: Indices) -> Result<Abstract> {
        let (World { rank, size }, sizes) = (World::named(&self.group)?, &output_split_sizes[..]);
        let fits = **output_split_sizes.shape() == [size] && sizes.iter().all(|&rows| rows >= 0);
        ensure!(fits, Value, "`output_split_sizes` must list a number of rows for each of {size} ranks, not {sizes:?}");
        ensure!(
            sizes[rank] as usize == x.shape()[x.shape().axis(0)?],
            Value,
            "{x} on rank {rank} does not fit {sizes:?}"
        );
        Ok(x.with_shape(x.shape().with(0, sizes.iter().fold(0usize, |sum, &rows| sum.saturating_add(rows as usize)))))
    }

    fn kernel<T: Element>(&self, x: In<T>, output_split_sizes: Indices, mut y: Unfilled<T>) -> Result<()> {
        gather_rows(&mut Turn::take(World::named(&self.group)?), &output_split_sizes, &x.shape()[1..], &x, &mut y)
    }

    fn tangent(&self, _x: Node, output_split_sizes: Node, dx: Node, _dsizes: Node) -> Node {
        self.call((dx, output_split_sizes))
    }

    fn samples() -> Vec<Sample> {
        let sizes = vec![2; World::join().map_or(1, World::size)];
        vec![Sample::new(Self::default(), (Sample::floats([2, 3]), Tensor::from(sizes)))]
    }
}

#[bprop("AllGatherV")]
fn all_gather_v(x: Node, output_split_sizes: Node, dout: Node) -> Result<Grads> {
    let before = Slice { begin: vec![0], size: vec![World::join()?.rank as i64] }.call::<Node>(output_split_sizes);
    let own = before.cast(DType::I64).sum() + Node::constant(&Tensor::from(Vec::from_iter(0..x.shape()[0] as i64)));
    Ok(Grads { x: UnsortedSegmentSumGrad.call((dout.all_reduce(ReduceOp::Sum), own)) })
}
