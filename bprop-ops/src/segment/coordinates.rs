//! Sparse tensors, given as coordinates and values, beside dense ones.

use crate::batching::{Larger, stack_of, with_example};
use crate::index::rows::{require_possible, require_shape};
use crate::index::{gather_winners, require_inside, rows_at};
use crate::prelude::*;
use crate::shape::route::{strides, with_rank};

/// The number of entries of a sparse tensor, whose coordinates have shape `[count, rank]`.
pub(super) fn count_entries(name: &str, indices: &Shape, rank: usize) -> Result<usize> {
    match indices[..] {
        [count, found] if found == rank => Ok(count),
        _ => Err(error!(Value, "`{name}` must have shape [count, {rank}], not {indices:?}")),
    }
}

/// The coordinates of each entry, which must lie inside `sparse_shape`.
pub(super) fn points<'a>(
    indices: &'a Indices,
    sparse_shape: &[usize],
) -> Result<impl ExactSizeIterator<Item = &'a [i64]> + Clone + use<'a>> {
    let (rank, all) = (sparse_shape.len(), &indices[..]);
    let points = (0..indices.shape()[0]).map(move |entry| &all[entry * rank..][..rank]);
    points.clone().try_for_each(|point| require_inside(point, sparse_shape)).map(|()| points)
}

/// Four coordinates in shape `[3, 2]`, out of order and with a repeat.
pub(super) fn sample_points() -> Tensor {
    Tensor::from_vec([4, 2], vec![2i64, 1, 0, 1, 2, 1, 1, 0])
}

/// Zeros, with `values[j]` at the coordinates `indices[j]`, which come in any order and must be inside the shape.
///
/// Of several values at one place the last wins, and the others get a gradient of 0.
#[primitive(inputs(indices, values), no_grad(indices), linear(values), batch(with = dense_of_each), methods())]
pub struct SparseToDense {
    /// The shape of the result.
    pub sparse_shape: Vec<usize>,
}

#[forward]
impl SparseToDense {
    fn infer(&self, indices: &Abstract, values: &Abstract) -> Result<Abstract> {
        require_shape("values", values, &[count_entries("indices", indices.shape(), self.sparse_shape.len())?])?;
        Ok(values.with_shape(&self.sparse_shape))
    }

    fn kernel<T: Element>(indices: Indices, values: In<T>, mut y: Out<T>) -> Result<()> {
        rows_at(y.shape(), &indices).map(|places| places.assign(&values, &mut y))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { sparse_shape: vec![3, 2] }, (sample_points(), Sample::floats([4])))]
    }
}

fn dense_of_each(primitive: &SparseToDense, inputs: &[Batched]) -> Larger {
    let (values, sparse_shape) = (inputs[1].folded(), stack_of(inputs[0].count(), &primitive.sparse_shape));
    let indices = with_example(&inputs[0]).reshape([values.size(), sparse_shape.len()]);
    Some(vec![SparseToDense { sparse_shape }.call((indices, values))])
}

#[bprop("SparseToDense")]
fn sparse_to_dense(indices: Node, dout: Node) -> Grads {
    Grads { values: gather_winners(dout, indices) }
}

/// For each of the coordinates `indices`, the `i64` row-major position of the element that broadcasting puts there.
#[primitive(inputs(indices), no_grad(indices), methods())]
pub struct BroadcastPositions {
    /// The tensor's own shape.
    pub shape: Vec<usize>,
    /// The shape that it is broadcast to, which the coordinates must be inside.
    pub sparse_shape: Vec<usize>,
}

#[forward]
impl BroadcastPositions {
    fn infer(&self, indices: &Abstract) -> Result<Abstract> {
        let Self { shape, sparse_shape } = self;
        let fits = Shape::from(shape).broadcast(sparse_shape).is_ok_and(|common| common == sparse_shape);
        ensure!(fits, Value, "shape {shape:?} does not broadcast to {sparse_shape:?}");
        require_possible(shape, 1)?;
        Ok(Abstract::new(DType::I64, [count_entries("indices", indices.shape(), sparse_shape.len())?]))
    }

    fn kernel(&self, indices: Indices, mut y: Unfilled<i64>) -> Result<()> {
        let shape = with_rank(&self.shape, self.sparse_shape.len());
        let step = |(&extent, stride)| if extent == 1 { 0 } else { stride as i64 };
        let steps: Vec<i64> = shape.iter().zip(strides(&shape)).map(step).collect();
        for (slot, point) in y.iter_mut().zip(points(&indices, &self.sparse_shape)?) {
            *slot = point.iter().zip(&steps).map(|(at, step)| at * step).sum();
        }
        Ok(())
    }
}

/// The element of `x2`, broadcast to `x1_shape`, that meets each entry of a sparse tensor.
fn dense_partners(x1_indices: Node, x1_values: Node, x2: Node, x1_shape: &[usize]) -> Result<Node> {
    require_shape(
        "x1_values",
        &x1_values.meta()?,
        &[count_entries("x1_indices", &x1_indices.shape(), x1_shape.len())?],
    )?;
    let positions: Node =
        BroadcastPositions { shape: x2.shape().to_vec(), sparse_shape: x1_shape.into() }.call(x1_indices);
    Ok(x2.reshape([x2.size()]).gather(positions, 0))
}

fn partner_samples(primitive: impl Primitive) -> Vec<Sample> {
    let sample = |shape: &[usize]| {
        Sample::new(primitive.clone(), (sample_points(), Sample::floats([4]), Sample::within(shape, 0.5..2.0)))
    };
    vec![sample(&[3, 2]), sample(&[3, 1]), sample(&[2])]
}

/// The values of a sparse tensor, each times the element of the dense `x2` at its coordinates.
///
/// Coordinates come in any order and may repeat, but must be inside the shape.
#[primitive(inputs(x1_indices, x1_values, x2), no_grad(x1_indices), linear(x1_values), linear(x2), methods())]
pub struct SparseDenseCwiseMul {
    /// The shape of the sparse tensor, to which `x2` is broadcast.
    pub x1_shape: Vec<usize>,
}

#[forward]
impl SparseDenseCwiseMul {
    fn compose(&self, x1_indices: Node, x1_values: Node, x2: Node) -> Result<Node> {
        Ok(x1_values * dense_partners(x1_indices, x1_values, x2, &self.x1_shape)?)
    }

    fn samples() -> Vec<Sample> {
        partner_samples(Self { x1_shape: vec![3, 2] })
    }
}

#[bprop("SparseDenseCwiseMul", native, fallback)]
fn sparse_dense_cwise_mul(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// As `SparseDenseCwiseMul`, with each value divided by the element of `x2`.
///
/// An element of `x2` that no coordinates name gets a gradient of 0, even if it is 0.
#[primitive(inputs(x1_indices, x1_values, x2), no_grad(x1_indices), linear(x1_values), methods())]
pub struct SparseDenseCwiseDiv {
    /// The shape of the sparse tensor, to which `x2` is broadcast.
    pub x1_shape: Vec<usize>,
}

#[forward]
impl SparseDenseCwiseDiv {
    fn compose(&self, x1_indices: Node, x1_values: Node, x2: Node) -> Result<Node> {
        Ok(x1_values / dense_partners(x1_indices, x1_values, x2, &self.x1_shape)?)
    }

    fn samples() -> Vec<Sample> {
        partner_samples(Self { x1_shape: vec![3, 2] })
    }
}

#[bprop("SparseDenseCwiseDiv", native, fallback)]
fn sparse_dense_cwise_div(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
