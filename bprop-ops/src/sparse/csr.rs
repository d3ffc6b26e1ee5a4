//! Products and sums of a CSR tensor, which the primitives take in parts.

use crate::index::rows::{require_possible, require_shape};
use crate::prelude::*;
use crate::shape::route::with_rank;

/// The row and the column of each entry.
fn coordinates(indptr: Node, indices: Node, values: Node, dense_shape: &[usize]) -> Result<(Node, Node)> {
    let (rows, columns): (Node, Node) = CSRCoordinates { dense_shape: dense_shape.into() }.call((indptr, indices));
    require_shape("values", &values.meta()?, &[&rows.meta()?.shape()[..], &dense_shape[2..]].concat())?;
    Ok((rows, columns))
}

/// The slice of `dense`, broadcast to `dense_shape`, that meets each entry.
fn partners((rows, columns): (Node, Node), dense: Node, dense_shape: &[usize]) -> Result<Node> {
    let own = dense.shape();
    let fits = own.broadcast(dense_shape).is_ok_and(|common| common == dense_shape);
    ensure!(fits, Value, "shape {own:?} does not broadcast to {dense_shape:?}");
    let own = with_rank(&own, dense_shape.len());
    let positions = match own[..2] {
        [1, 1] => rows.zeros_like(),
        [1, _] => columns,
        [_, 1] => rows,
        _ => rows * own[1] as i64 + columns,
    };
    // The coordinates are checked even where no position comes from them.
    let positions: Node = Depend.call((positions, [rows]));
    Ok(dense.reshape([&[own[0] * own[1]], &own[2..]].concat()).gather(positions, 0))
}

/// A matrix of shape `[3, 2]` with an empty row and a repeated entry.
fn sample_parts() -> (Tensor, Tensor, Tensor) {
    (Tensor::from([0i32, 3, 3, 4]), Tensor::from([1i32, 0, 1, 0]), Sample::floats([4]))
}

fn samples_with(primitive: impl Primitive, shapes: &[&[usize]]) -> Vec<Sample> {
    let (indptr, indices, values) = sample_parts();
    let sample = |shape: &&[usize]| {
        Sample::new(primitive.clone(), (&indptr, &indices, &values, Sample::within(*shape, 0.5..2.0)))
    };
    shapes.iter().map(sample).collect()
}

/// A CSR matrix times a vector. Shape `[columns, 1]` gives `[rows, 1]`, and `[columns]` gives `[rows]`.
#[primitive(
    inputs(indptr, indices, values, dense_tensor),
    no_grad(indptr, indices),
    linear(values),
    linear(dense_tensor),
    methods()
)]
pub struct CSRMV {
    /// The shape of the matrix.
    pub dense_shape: [usize; 2],
}

#[forward]
impl CSRMV {
    fn compose(&self, indptr: Node, indices: Node, values: Node, dense_tensor: Node) -> Result<Node> {
        let (rows, columns) = coordinates(indptr, indices, values, &self.dense_shape)?;
        let ([height, width], shape) = (self.dense_shape, dense_tensor.shape());
        let is_vector = shape == [width] || shape == [width, 1];
        ensure!(is_vector, Value, "`dense_tensor` must have shape [{width}] or [{width}, 1], not {shape:?}");
        let terms = values * dense_tensor.reshape([width]).gather(columns, 0);
        Ok(terms.unsorted_segment_sum(rows, height).reshape(shape.with(0, height)))
    }

    fn samples() -> Vec<Sample> {
        samples_with(Self { dense_shape: [3, 2] }, &[&[2, 1], &[2]])
    }
}

#[bprop("CSRMV", native, fallback)]
fn csr_mv(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The values of a CSR tensor, each times the element of `dense_tensor` at its place.
#[primitive(
    inputs(indptr, indices, values, dense_tensor),
    no_grad(indptr, indices),
    linear(values),
    linear(dense_tensor),
    methods()
)]
pub struct CSRMul {
    /// The shape of the CSR tensor, to which `dense_tensor` is broadcast.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl CSRMul {
    fn compose(&self, indptr: Node, indices: Node, values: Node, dense_tensor: Node) -> Result<Node> {
        let entries = coordinates(indptr, indices, values, &self.dense_shape)?;
        Ok(values * partners(entries, dense_tensor, &self.dense_shape)?)
    }

    fn samples() -> Vec<Sample> {
        samples_with(Self { dense_shape: vec![3, 2] }, &[&[3, 2], &[3, 1], &[2], &[]])
    }
}

#[bprop("CSRMul", native, fallback)]
fn csr_mul(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The values of a CSR tensor, each divided by the element of `dense_tensor` at its place.
///
/// An element of `dense_tensor` that meets no entry gets a gradient of 0, even if it is 0.
#[primitive(inputs(indptr, indices, values, dense_tensor), no_grad(indptr, indices), linear(values), methods())]
pub struct CSRDiv {
    /// The shape of the CSR tensor, to which `dense_tensor` is broadcast.
    pub dense_shape: Vec<usize>,
}

#[forward]
impl CSRDiv {
    fn compose(&self, indptr: Node, indices: Node, values: Node, dense_tensor: Node) -> Result<Node> {
        let entries = coordinates(indptr, indices, values, &self.dense_shape)?;
        Ok(values / partners(entries, dense_tensor, &self.dense_shape)?)
    }

    fn samples() -> Vec<Sample> {
        samples_with(Self { dense_shape: vec![3, 2] }, &[&[3, 2], &[3, 1], &[2]])
    }
}

#[bprop("CSRDiv", native, fallback)]
fn csr_div(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The dense sum of a CSR tensor along an axis, which stays with extent 1.
#[primitive(inputs(indptr, indices, values), no_grad(indptr, indices), linear(values), methods())]
pub struct CSRReduceSum {
    /// The shape of the CSR tensor.
    pub dense_shape: Vec<usize>,
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl CSRReduceSum {
    fn compose(&self, indptr: Node, indices: Node, values: Node) -> Result<Node> {
        let (rows, columns) = coordinates(indptr, indices, values, &self.dense_shape)?;
        let axis = Shape::from(&self.dense_shape).axis(self.axis)?;
        let shape = Shape::from(&self.dense_shape).with(axis, 1);
        require_possible(&shape, values.dtype().size())?;
        let (terms, positions) = match axis {
            0 => (values, columns),
            1 => (values, rows),
            _ => (values.sum_keeping([axis - 1]), rows * shape[1] as i64 + columns),
        };
        Ok(terms.unsorted_segment_sum(positions, shape[0] * shape[1]).reshape(shape))
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { dense_shape: vec![3, 2], axis }, sample_parts()))
    }
}

#[bprop("CSRReduceSum", native, fallback)]
fn csr_reduce_sum(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The CSR primitives as methods of a whole CSR tensor.
pub trait CSRExt: Operand {
    /// Applies [`CSRMV`].
    #[track_caller]
    fn csr_mv(&self, vector: impl bprop::Input<Self>) -> Self {
        let shape = self.shape();
        let dense_shape = [0, 1].map(|axis| shape.get(axis).copied().unwrap_or(0));
        CSRMV { dense_shape }.call((self.csr_indptr(), self.csr_indices(), self.csr_values(), vector))
    }

    /// Applies [`CSRMul`], and gives a CSR tensor with the same pattern.
    #[track_caller]
    fn csr_mul(&self, dense: impl bprop::Input<Self>) -> Self {
        at_entries(self, CSRMul { dense_shape: self.shape().to_vec() }, dense)
    }

    /// Applies [`CSRDiv`], and gives a CSR tensor with the same pattern.
    #[track_caller]
    fn csr_div(&self, dense: impl bprop::Input<Self>) -> Self {
        at_entries(self, CSRDiv { dense_shape: self.shape().to_vec() }, dense)
    }

    /// Applies [`CSRReduceSum`].
    #[track_caller]
    fn csr_reduce_sum(&self, axis: i64) -> Self {
        let dense_shape = self.shape().to_vec();
        CSRReduceSum { dense_shape, axis }.call((self.csr_indptr(), self.csr_indices(), self.csr_values()))
    }
}

impl<V: Operand> CSRExt for V {}

#[track_caller]
fn at_entries<V: Operand>(x: &V, primitive: impl Primitive<Output<V> = V>, dense: impl bprop::Input<V>) -> V {
    let values = primitive.call((x.csr_indptr(), x.csr_indices(), x.csr_values(), dense));
    x.csr_indptr().csr_tensor(x.csr_indices(), values, x.shape())
}
