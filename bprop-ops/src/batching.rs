//! The ways in which primitives fit a batch of examples into one larger call.

use crate::prelude::*;

/// The outputs of the larger call, or nothing to leave these inputs to the rest of the declaration.
pub(crate) type Larger = Option<Vec<Tensor>>;

/// An axis of each example, as one of their stack.
pub(crate) fn behind(axis: i64) -> i64 {
    axis + i64::from(axis >= 0)
}

/// The shape of a stack of `count` tensors.
pub(crate) fn stack_of(count: usize, shape: &[usize]) -> Vec<usize> {
    [&[count], shape].concat()
}

/// `x` with one axis in another place.
pub(crate) fn moved(x: &Tensor, from: usize, to: usize) -> Tensor {
    let Ok(meta) = x.meta() else { return x.clone() };
    let mut order: Vec<i64> = (0..meta.rank() as i64).filter(|&axis| axis != from as i64).collect();
    order.insert(to, from as i64);
    if from == to { x.clone() } else { x.transpose(order) }
}

/// The examples joined along one of their axes.
pub(crate) fn joined_along(x: &Batched, axis: usize) -> Tensor {
    let shape = x.shape();
    moved(&x.stacked(), 0, axis).reshape(shape.with(axis, x.count() * shape[axis]))
}

/// The stack of `count` examples that are joined along an axis.
pub(crate) fn parted_along(y: &Tensor, axis: usize, count: usize) -> Tensor {
    let Ok(meta) = y.meta() else { return y.clone() };
    let shape = meta.shape();
    moved(&y.reshape(shape.with(axis, shape[axis] / count.max(1)).inserting(axis, count)), axis, 0)
}

/// The number of each example, for a stack of tensors of this rank.
pub(crate) fn numbers(count: usize, rank: usize) -> Tensor {
    Tensor::from_vec(stack_of(count, &vec![1; rank]), (0..count as i64).collect())
}

/// Each example's indices into its own rows, as indices into the joined rows of all. One that was out of range is so
/// still, on the same side. Along the last axis there may be an index for each of several `extents`.
pub(crate) fn into_joined(indices: &Batched, extents: &[usize]) -> Tensor {
    let extents = Tensor::from(extents.iter().map(|&extent| extent as i64).collect::<Vec<_>>());
    let extents = if extents.size() == 1 { extents.reshape(Shape::default()) } else { extents };
    let (own, count) = (indices.stacked().cast(DType::I64), indices.count());
    let inside = &own + numbers(count, indices.shape().len()) * &extents;
    own.less(0).select(&own, own.less(&extents).select(inside, own.maximum(&extents * count as i64)))
}

/// The coordinates along the last axis of `indices`, with the number of the example before them.
pub(crate) fn with_example(indices: &Batched) -> Tensor {
    let (shape, count) = (indices.shape(), indices.count());
    let first = numbers(count, shape.len()).broadcast_to(stack_of(count, &shape.with(shape.len() - 1, 1)));
    Concat { axis: -1 }.call([first, indices.stacked().cast(DType::I64)])
}
