//! Reading and writing single elements, each at its own index along one axis.

use bprop::kernel::Updated;

use super::elements::{Elements, indexed_axis};
use super::rows::{plain, require_possible, require_shape, wrapped};
use crate::batching::{Larger, joined_along, parted_along};
use crate::prelude::*;

/// For each entry of `index`, the element of `x` at the same position but for axis `dim`, where the entry says.
///
/// `index` has the rank of `x`, and is no larger on the other axes. A negative index counts from the end, and one out
/// of range is refused.
#[primitive(
    inputs(x, index),
    no_grad(index),
    linear(x),
    batch(stack(x, index), axes(dim), with = from_one_table),
    methods(gather_elements(dim))
)]
pub struct GatherD {
    /// The axis, which may be negative.
    pub dim: i64,
}

/// Indices for a tensor of shape `[3, 3]` along either axis, with repeats along both.
fn sample_indices() -> Tensor {
    Tensor::from_vec([2, 3], vec![2i64, 0, 2, 2, 1, 1])
}

#[forward]
impl GatherD {
    fn infer(&self, x: &Abstract, index: &Abstract) -> Result<Abstract> {
        indexed_axis(x.shape(), index.shape(), self.dim).map(|_| x.with_shape(index.shape()))
    }

    fn kernel<T: Element>(&self, x: In<T>, index: Indices, mut y: Unfilled<T>) -> Result<()> {
        Elements::new(x.shape(), "index", &index, self.dim, wrapped).map(|elements| elements.gather(&x, &mut y))
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|dim| Sample::new(Self { dim }, (Sample::floats([3, 3]), sample_indices())))
    }
}

/// A table that the examples share is not repeated for each.
fn from_one_table(primitive: &GatherD, inputs: &[Batched]) -> Larger {
    let (x, axis) = (inputs[0].shared()?, inputs[0].shape().axis(primitive.dim).ok()?);
    Some(vec![parted_along(&primitive.call((x, joined_along(&inputs[1], axis))), axis, inputs[1].count())])
}

#[bprop("GatherD", complex)]
fn gather_d(x: Node, index: Node, dim: i64, dout: Node) -> Grads {
    Grads { x: GatherDGrad { shape: x.shape().to_vec(), dim }.call((dout, index)) }
}

/// The gradient of `GatherD`: zeros, with each element of `dy` added where `GatherD` would have read it.
#[primitive(
    inputs(dy, index),
    no_grad(index),
    linear(dy),
    adds_to_output,
    batch(stack(dy, index), axes(dim), shapes(shape)),
    methods()
)]
pub struct GatherDGrad {
    /// The shape of the result.
    pub shape: Vec<usize>,
    /// The axis, which may be negative.
    pub dim: i64,
}

#[forward]
impl GatherDGrad {
    fn infer(&self, dy: &Abstract, index: &Abstract) -> Result<Abstract> {
        require_shape("dy", dy, index.shape())?;
        indexed_axis(&Shape::from(&self.shape), index.shape(), self.dim).map(|_| dy.with_shape(&self.shape))
    }

    fn kernel<T: Number>(&self, dy: In<T>, index: Indices, mut y: Out<T>) -> Result<()> {
        Elements::new(y.shape(), "index", &index, self.dim, wrapped).map(|elements| elements.add(&dy, &mut y))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![3, 3], dim: 1 }, (Sample::floats([2, 3]), sample_indices()))]
    }
}

#[bprop("GatherDGrad", complex)]
fn gather_d_grad(index: Node, dim: i64, dout: Node) -> Grads {
    Grads { dy: dout.gather_elements(index, dim) }
}

pub(super) fn updated(x: &Abstract, indices: &Abstract, updates: &Abstract, axis: i64) -> Result<Abstract> {
    require_shape("updates", updates, indices.shape())?;
    indexed_axis(x.shape(), indices.shape(), axis).map(|_| x.clone())
}

pub(super) fn update_sample(primitive: impl Primitive) -> Sample {
    Sample::new(primitive, (Sample::floats([3, 3]), sample_indices(), Sample::floats([2, 3])))
}

/// `x` with each element of `updates` added where `GatherD` would read it. A negative index counts from the end.
#[primitive(
    inputs(x, indices, updates),
    no_grad(indices),
    linear(x, updates),
    batch(stack(x, indices, updates), axes(axis)),
    methods(scatter_add(axis))
)]
pub struct ScatterAddWithAxis {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
}

#[forward]
impl ScatterAddWithAxis {
    fn infer(&self, x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x, indices, updates, self.axis)
    }

    fn kernel<T: Number>(&self, x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        x.copy_to(&mut y)?;
        Elements::new(x.shape(), "indices", &indices, self.axis, wrapped).map(|places| places.add(&updates, &mut y))
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| update_sample(Self { axis }))
    }
}

#[bprop("ScatterAddWithAxis", native, fallback, complex)]
fn scatter_add_with_axis(indices: Node, axis: i64, dout: Node) -> Grads {
    Grads { x: dout, updates: dout.gather_elements(indices, axis) }
}

/// How `TensorScatterElements` combines an update with what is in its place.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterReduction {
    /// The update replaces it.
    None,
    /// The update is added to it; for bools, that is "or".
    Add,
}

/// `x` with each element of `updates` put where `GatherD` would read it. Indices lie from 0 to the extent - 1.
///
/// Where updates replace, the last one for a place in row-major order wins, and the others get a gradient of 0.
#[primitive(
    inputs(x, indices, updates),
    no_grad(indices),
    linear(x, updates),
    batch(stack(x, indices, updates), axes(axis)),
    methods(scatter(axis))
)]
pub struct TensorScatterElements {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
    /// Whether updates replace or add.
    #[default(ScatterReduction::None)]
    pub reduction: ScatterReduction,
}

#[forward]
impl TensorScatterElements {
    fn infer(&self, x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x, indices, updates, self.axis)
    }

    fn kernel<T: Element>(&self, x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let places = Elements::new(x.shape(), "indices", &indices, self.axis, plain)?;
        x.copy_to(&mut y)?;
        match self.reduction {
            ScatterReduction::None => places.assign(&updates, &mut y),
            ScatterReduction::Add => places.add(&updates, &mut y),
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let settings = [(0, ScatterReduction::None), (1, ScatterReduction::None), (-1, ScatterReduction::Add)];
        settings.sampled(|(axis, reduction)| update_sample(Self { axis, reduction }))
    }
}

#[bprop("TensorScatterElements")]
fn tensor_scatter_elements(indices: Node, updates: Node, axis: i64, reduction: ScatterReduction, dout: Node) -> Grads {
    let picked = dout.gather_elements(indices, axis);
    if reduction == ScatterReduction::Add {
        return Grads { x: dout, updates: picked };
    }
    let wins: Node = ScatterElementsWinners { shape: dout.shape().to_vec(), axis }.call(indices);
    Grads { x: dout.scatter(indices, updates.out_zeros(), axis), updates: wins.select(picked, 0.0) }
}

/// For each of the `indices` of `TensorScatterElements`, whether no later one names the same place.
#[primitive(inputs(indices), no_grad(indices), batch(stack(indices), axes(axis), shapes(shape)), methods())]
pub struct ScatterElementsWinners {
    /// The shape of the tensor that is updated.
    pub shape: Vec<usize>,
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl ScatterElementsWinners {
    fn infer(&self, indices: &Abstract) -> Result<Abstract> {
        require_possible(&self.shape, 1)?;
        indexed_axis(&Shape::from(&self.shape), indices.shape(), self.axis).map(|_| indices.with_dtype(DType::Bool))
    }

    fn kernel(&self, indices: Indices, mut y: Unfilled<bool>) -> Result<()> {
        let table = Shape::from(&self.shape);
        Elements::new(&table, "indices", &indices, self.axis, plain)
            .map(|places| places.mark_last(table.size(), &mut y))
    }
}
