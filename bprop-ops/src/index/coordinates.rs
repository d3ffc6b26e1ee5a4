//! Reading and writing the slices that coordinates into the leading axes name.

use std::borrow::Cow;

use bprop::kernel::Updated;

use super::rows::{Rows, mark_last, plain, require_possible, require_shape};
use crate::batching::{Larger, stack_of, with_example};
use crate::compute::scratch::{collected, filled};
use crate::prelude::*;

/// The shape of the slices that `indices` names in a tensor of shape `table`.
fn picked_shape(table: &[usize], indices: &Shape) -> Result<Vec<usize>> {
    let (&depth, lead) = indices.split_last().ok_or_else(|| error!(Value, "`indices` must have rank 1 or more"))?;
    ensure!(depth <= table.len(), Value, "`indices` has {depth} coordinates, too many for shape {table:?}");
    Ok([lead, &table[depth..]].concat())
}

/// Describes the result of writing `updates` into a tensor of shape `table`.
fn updated(table: &[usize], indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
    ensure!(indices.rank() >= 2, Value, "`indices` must have rank 2 or more, not shape {:?}", indices.shape());
    require_shape("updates", updates, &picked_shape(table, indices.shape())?)?;
    Ok(updates.with_shape(table))
}

pub(crate) fn require_inside(point: &[i64], shape: &[usize]) -> Result<()> {
    let inside = point.iter().zip(shape).all(|(&at, &extent)| at >= 0 && (at as usize) < extent);
    ensure!(inside, Value, "coordinates {point:?} are out of range for shape {shape:?}");
    Ok(())
}

/// The row-major position of each list of coordinates, and the number of axes that they cover.
fn positions<'a>(table: &[usize], indices: &'a Indices) -> Result<(Cow<'a, [i64]>, usize)> {
    let (lead, depth) = (&indices.shape()[..indices.shape().len() - 1], indices.shape()[indices.shape().len() - 1]);
    let position = |point: &[i64]| point.iter().zip(table).fold(0, |before, (at, &extent)| before * extent as i64 + at);
    let positions = match depth {
        0 => filled(0, lead.iter().product())?.into(),
        1 => plain("indices", indices, table[0])?,
        _ => {
            indices.chunks_exact(depth).try_for_each(|point| require_inside(point, table))?;
            collected(indices.chunks_exact(depth).map(position))?.into()
        }
    };
    Ok((positions, depth))
}

#[inline(never)]
pub(crate) fn rows_at<'a>(table: &[usize], indices: &'a Indices) -> Result<Rows<'a>> {
    positions(table, indices).map(|(positions, depth)| Rows::leading(positions, table, depth))
}

/// Three updates of a tensor of shape `[3, 2]`, two of them at the same place: as rows, and as elements.
fn sample_updates() -> [(Tensor, Tensor); 2] {
    [
        (Tensor::from_vec([3, 1], vec![2i64, 0, 2]), Sample::floats([3, 2])),
        (Tensor::from_vec([3, 2], vec![1i32, 1, 1, 1, 2, 0]), Sample::floats([3])),
    ]
}

fn update_samples(primitive: impl Primitive) -> Vec<Sample> {
    let sample = |(indices, updates)| Sample::new(primitive.clone(), (Sample::floats([3, 2]), indices, updates));
    sample_updates().sampled(sample)
}

/// The slices of `x` at the coordinates that lie along the last axis of `indices`.
///
/// With `k` coordinates each, the result has the other axes of `indices` and then those of `x` from axis `k` on. A
/// coordinate that is negative or too large is refused.
#[primitive(
    inputs(x, indices),
    no_grad(indices),
    linear(x),
    separable(indices),
    batch(stack(indices), with = from_many_tables)
)]
pub struct GatherNd;

#[forward]
impl GatherNd {
    fn infer(x: &Abstract, indices: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(picked_shape(x.shape(), indices.shape())?))
    }

    fn kernel<T: Element>(x: In<T>, indices: Indices, mut y: Unfilled<T>) -> Result<()> {
        rows_at(x.shape(), &indices).map(|rows| rows.gather(&x, &mut y))
    }

    fn samples() -> Vec<Sample> {
        let all = sample_updates().into_iter().map(|(indices, _)| indices).chain([Tensor::from([1i64])]);
        all.map(|indices| Sample::new(Self, (Sample::floats([3, 2]), indices))).collect()
    }
}

fn from_many_tables(_: &GatherNd, inputs: &[Batched]) -> Larger {
    inputs[0].shared().is_none().then(|| vec![inputs[0].stacked().gather_nd(with_example(&inputs[1]))])
}

#[bprop("GatherNd", complex)]
fn gather_nd(x: Node, indices: Node, dout: Node) -> Grads {
    // The new axis is for a lone list of coordinates, which `ScatterNd` does not take.
    Grads { x: ScatterNd { shape: x.shape().to_vec() }.call((indices.expand_dims(0), dout.expand_dims(0))) }
}

/// Zeros, with `updates` added where `GatherNd` would read them. `indices` has rank 2 or more.
#[primitive(
    inputs(indices, updates),
    no_grad(indices),
    linear(updates),
    adds_to_output,
    batch(with = into_many_zeros),
    methods()
)]
pub struct ScatterNd {
    /// The shape of the result.
    pub shape: Vec<usize>,
}

#[forward]
impl ScatterNd {
    fn infer(&self, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(&self.shape, indices, updates)
    }

    fn kernel<T: Number>(indices: Indices, updates: In<T>, mut y: Out<T>) -> Result<()> {
        rows_at(y.shape(), &indices).map(|rows| rows.add(&updates, &mut y))
    }

    fn samples() -> Vec<Sample> {
        sample_updates().sampled(|inputs| Sample::new(Self { shape: vec![3, 2] }, inputs))
    }
}

fn into_many_zeros(primitive: &ScatterNd, inputs: &[Batched]) -> Larger {
    let shape = stack_of(inputs[0].count(), &primitive.shape);
    Some(vec![ScatterNd { shape }.call((with_example(&inputs[0]), inputs[1].stacked()))])
}

#[bprop("ScatterNd", complex)]
fn scatter_nd(indices: Node, dout: Node) -> Grads {
    Grads { updates: dout.gather_nd(indices) }
}

/// `x` with `updates` added where `GatherNd` would read them. `indices` has rank 2 or more, and may repeat.
#[primitive(
    inputs(x, indices, updates),
    no_grad(indices),
    linear(x, updates),
    batch(with = into_many_tables),
    methods(scatter_nd_add())
)]
pub struct TensorScatterAdd;

#[forward]
impl TensorScatterAdd {
    fn infer(x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x.shape(), indices, updates)
    }

    fn kernel<T: Number>(x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        x.copy_to(&mut y)?;
        rows_at(x.shape(), &indices).map(|rows| rows.add(&updates, &mut y))
    }

    fn samples() -> Vec<Sample> {
        update_samples(Self)
    }
}

fn into_many_tables<P: Primitive<Output<Tensor> = Tensor>>(primitive: &P, inputs: &[Batched]) -> Larger {
    Some(vec![primitive.call((inputs[0].stacked(), with_example(&inputs[1]), inputs[2].stacked()))])
}

#[bprop("TensorScatterAdd", complex)]
fn tensor_scatter_add(indices: Node, dout: Node) -> Grads {
    Grads { x: dout, updates: dout.gather_nd(indices) }
}

/// `x` with `updates` subtracted where `GatherNd` would read them. `indices` has rank 2 or more, and may repeat.
#[primitive(
    inputs(x, indices, updates),
    no_grad(indices),
    linear(x, updates),
    batch(with = into_many_tables),
    methods(scatter_nd_sub())
)]
pub struct TensorScatterSub;

#[forward]
impl TensorScatterSub {
    fn infer(x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x.shape(), indices, updates)
    }

    fn kernel<T: Number>(x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let rows = rows_at(x.shape(), &indices)?;
        x.copy_to(&mut y)?;
        rows.subtract(&updates, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        update_samples(Self)
    }
}

#[bprop("TensorScatterSub", complex)]
fn tensor_scatter_sub(indices: Node, dout: Node) -> Grads {
    Grads { x: dout, updates: -dout.gather_nd(indices) }
}

/// `x` with `updates` in the places where `GatherNd` would read them. `indices` has rank 2 or more.
///
/// Of several updates of one place the last wins, and the others get a gradient of 0.
#[primitive(
    inputs(x, indices, updates),
    no_grad(indices),
    linear(x, updates),
    batch(with = into_many_tables),
    methods(scatter_nd_update())
)]
pub struct TensorScatterUpdate;

#[forward]
impl TensorScatterUpdate {
    fn infer(x: &Abstract, indices: &Abstract, updates: &Abstract) -> Result<Abstract> {
        updated(x.shape(), indices, updates)
    }

    fn kernel<T: Element>(x: Updated<T>, indices: Indices, updates: In<T>, mut y: Unfilled<T>) -> Result<()> {
        x.copy_to(&mut y)?;
        rows_at(x.shape(), &indices).map(|rows| rows.assign(&updates, &mut y))
    }

    fn samples() -> Vec<Sample> {
        update_samples(Self)
    }
}

#[bprop("TensorScatterUpdate", complex)]
fn tensor_scatter_update(indices: Node, updates: Node, dout: Node) -> Grads {
    // The scatter comes last, so that it can write over `dout`.
    Grads { updates: gather_winners(dout, indices), x: dout.scatter_nd_update(indices, updates.out_zeros()) }
}

/// `GatherNd`, with zeros for the coordinates that come again later.
pub(crate) fn gather_winners(x: Node, indices: Node) -> Node {
    ScatterNdWinners { shape: x.shape().to_vec() }.call::<Node>(indices).select(x.gather_nd(indices), 0.0)
}

/// For each list of coordinates in `indices`, whether no later one is the same, so that its update stays.
///
/// The result has axes of extent 1 in place of those of a slice, and so broadcasts against the updates.
#[primitive(inputs(indices), no_grad(indices), batch(with = winners_of_each), methods())]
pub struct ScatterNdWinners {
    /// The shape of the tensor that is updated.
    pub shape: Vec<usize>,
}

#[forward]
impl ScatterNdWinners {
    fn infer(&self, indices: &Abstract) -> Result<Abstract> {
        require_possible(&self.shape, 1)?;
        let mut shape = picked_shape(&self.shape, indices.shape())?;
        shape[indices.rank() - 1..].fill(1);
        Ok(Abstract::new(DType::Bool, shape))
    }

    fn kernel(&self, indices: Indices, mut y: Unfilled<bool>) -> Result<()> {
        let (positions, depth) = positions(&self.shape, &indices)?;
        mark_last(&positions, self.shape[..depth].iter().product(), &mut y);
        Ok(())
    }
}

fn winners_of_each(primitive: &ScatterNdWinners, inputs: &[Batched]) -> Larger {
    Some(vec![ScatterNdWinners { shape: stack_of(inputs[0].count(), &primitive.shape) }.call(with_example(&inputs[0]))])
}
