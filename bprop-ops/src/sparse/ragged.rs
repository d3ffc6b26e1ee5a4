//! Nested lists of uneven lengths, as coordinates.

use super::{require_starts, runs_of};
use crate::compute::scratch::collected;
use crate::prelude::*;

/// The `i64` coordinates, the flat values and the `i64` bounding shape of a ragged tensor: the parts of a COO tensor.
///
/// Each of `rt_nested_splits` rises from 0, and cuts the rows of the next one into lists; the last cuts the first
/// axis of `rt_dense_values`, whose other axes stay dense. The splits share a dtype, which is MindSpore's `Tsplits`.
#[primitive(
    inputs(rt_nested_splits.., rt_dense_values),
    outputs(sparse_indices, sparse_values, sparse_dense_shape),
    no_grad(rt_nested_splits)
)]
pub struct RaggedTensorToSparse;

#[forward]
impl RaggedTensorToSparse {
    fn infer(rt_nested_splits: &[Abstract], rt_dense_values: &Abstract) -> Result<(Abstract, Abstract, Abstract)> {
        ensure!(!rt_nested_splits.is_empty(), Value, "`rt_nested_splits` needs at least one tensor");
        ensure!(rt_dense_values.rank() > 0, Value, "`rt_dense_values` must have rank 1 or more, not 0");
        for splits in rt_nested_splits {
            ensure!(splits.rank() == 1 && splits.size() > 0, Value, "splits must be a filled vector, not {splits}");
            ensure!(splits.dtype() == rt_nested_splits[0].dtype(), Type, "the splits differ in dtype");
        }
        let (count, rank) = (rt_dense_values.size(), rt_nested_splits.len() + rt_dense_values.rank());
        let values = rt_dense_values.with_shape([count]);
        Ok((Abstract::new(DType::I64, [count, rank]), values, Abstract::new(DType::I64, [rank])))
    }

    fn kernel<T: Element>(
        rt_nested_splits: Vec<Indices>,
        rt_dense_values: In<T>,
        mut sparse_indices: Unfilled<i64>,
        mut sparse_values: Unfilled<T>,
        mut sparse_dense_shape: Unfilled<i64>,
    ) -> Result<()> {
        sparse_values.copy_from_slice(&rt_dense_values);
        write_coordinates(&rt_nested_splits, rt_dense_values.shape(), &mut sparse_indices, &mut sparse_dense_shape)
    }

    fn samples() -> Vec<Sample> {
        let splits = [Tensor::from([0i64, 2, 3]), Tensor::from([0i64, 1, 1, 3])];
        vec![Sample::new(Self, (splits, Sample::floats([3, 2])))]
    }
}

#[inline(never)]
fn write_coordinates(levels: &[Indices], values: &[usize], indices: &mut [i64], dense_shape: &mut [i64]) -> Result<()> {
    let (items, inner) = values.split_at(1);
    let totals = levels[1..].iter().map(|splits| splits.len() - 1).chain([items[0]]);
    levels.iter().zip(totals).try_for_each(|(splits, total)| require_starts("rt_nested_splits", splits, total))?;

    let longest = |splits: &Indices| splits.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
    let extents = [levels[0].len() as i64 - 1].into_iter().chain(levels.iter().map(longest));
    let extents: Vec<i64> = extents.chain(inner.iter().map(|&extent| extent as i64)).collect();
    dense_shape.copy_from_slice(&extents);
    if indices.is_empty() {
        return Ok(());
    }

    let parents = levels.iter().map(|splits| collected(runs_of(splits))).collect::<Result<Vec<_>>>()?;
    for (mut at, point) in indices.chunks_mut(extents.len()).enumerate() {
        let (ragged, dense) = point.split_at_mut(levels.len() + 1);
        for (coordinate, &extent) in dense.iter_mut().zip(inner).rev() {
            (*coordinate, at) = ((at % extent) as i64, at / extent);
        }
        for (level, splits) in levels.iter().enumerate().rev() {
            let parent = parents[level][at];
            (ragged[level + 1], at) = (at as i64 - splits[parent], parent);
        }
        ragged[0] = at as i64;
    }
    Ok(())
}

#[bprop("RaggedTensorToSparse", native, fallback)]
fn ragged_tensor_to_sparse(rt_dense_values: Node, dout: (Node, Node, Node)) -> Grads {
    Grads { rt_dense_values: dout.1.reshape(rt_dense_values.shape()) }
}
