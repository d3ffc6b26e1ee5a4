//! Putting one value at the places that indices name.

use bprop::kernel::Updated;

use super::rows::{Rows, require_shape, wrapped};
use crate::batching::{Larger, behind};
use crate::prelude::*;
use crate::shape::new_axis;

fn flag(value: bool) -> Node {
    Node::constant(&Tensor::scalar(value))
}

/// `x` with the slices along an axis that the vector `index` names set to `value`, which has rank 0.
///
/// A negative index counts from the end, and one out of range is refused. Naming a slice twice changes nothing, not
/// even the gradient of `value`.
#[primitive(inputs(x, index, value), no_grad(index), linear(x, value), batch(stack(x), axes(dim), with = filling_each))]
pub struct IndexFill {
    /// The axis, which may be negative.
    pub dim: i64,
}

#[forward]
impl IndexFill {
    fn infer(&self, x: &Abstract, index: &Abstract, value: &Abstract) -> Result<Abstract> {
        ensure!(index.rank() <= 1, Value, "`index` must be a vector, not of shape {:?}", index.shape());
        require_shape("value", value, &[])?;
        x.shape().axis(self.dim).map(|_| x.clone())
    }

    fn kernel<T: Element>(&self, x: Updated<T>, index: Indices, value: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let axis = x.shape().axis(self.dim)?;
        x.copy_to(&mut y)?;
        Rows::along(wrapped("index", &index, x.shape()[axis])?, x.shape(), axis, 0).fill(&mut y, value[0]);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let inputs = || (Sample::floats([3, 3]), Tensor::from([2i64, 0, -1]), Sample::floats([]));
        [0, -1].sampled(|dim| Sample::new(Self { dim }, inputs()))
    }
}

fn filling_each(primitive: &IndexFill, inputs: &[Batched]) -> Larger {
    let [x, index, value] = inputs else { return None };
    let (shape, count) = (x.shape(), x.count());
    let axis = shape.axis(primitive.dim).ok().filter(|_| index.shared().and(value.shared()).is_none())?;
    let index = index.stacked().reshape([count, index.shape().size()]);
    let ones = Tensor::ones(DType::I32, index.shape());
    let hits: Tensor = GatherGrad { shape: vec![count, shape[axis]], axis: 1, batch_dims: 1 }.call((ones, index));
    let along = Shape::from(vec![1; shape.len()]).with(axis, shape[axis]).inserting(0, count);
    Some(vec![hits.greater(0).reshape(along).select(value.aligned(shape.len()), x.stacked())])
}

#[bprop("IndexFill", complex)]
fn index_fill(index: Node, dim: i64, dout: Node) -> Result<Grads> {
    let (shape, axis) = (dout.shape(), dout.shape().axis(dim)?);
    let line = Shape::from(vec![1; shape.len()]).with(axis, shape[axis]);
    let filled = flag(false).broadcast_to(line).index_fill(index, flag(true), dim);
    Ok(Grads { x: filled.select(0.0, dout), value: filled.select(dout, 0.0).sum() })
}

/// `indices` with a new axis that holds `on_value` at each index and `off_value` elsewhere. Both have rank 0.
///
/// An index outside 0 to `depth - 1` gives `off_value` all along the axis.
#[primitive(
    inputs(indices, on_value, off_value),
    no_grad(indices),
    linear(on_value, off_value),
    batch(with = one_hot_of_each)
)]
pub struct OneHot {
    /// The extent of the new axis.
    pub depth: usize,
    /// Its position in the result. A negative one counts from the result's end.
    #[default(-1)]
    pub axis: i64,
}

#[forward]
impl OneHot {
    fn infer(&self, indices: &Abstract, on_value: &Abstract, off_value: &Abstract) -> Result<Abstract> {
        require_shape("on_value", on_value, &[])?;
        require_shape("off_value", off_value, &[])?;
        Ok(on_value.with_shape(indices.shape().inserting(new_axis(indices.shape(), self.axis)?, self.depth)))
    }

    fn kernel<T: Element>(
        &self,
        indices: Indices,
        on_value: In<T>,
        off_value: In<T>,
        mut y: Unfilled<T>,
    ) -> Result<()> {
        let (_, depth, inner) = y.shape().around(y.shape().axis(self.axis)?);
        let (on, off) = (on_value[0], off_value[0]);
        for (block, indices) in y.chunks_exact_mut((depth * inner).max(1)).zip(indices.chunks_exact(inner.max(1))) {
            block.fill(off);
            for (column, &index) in indices.iter().enumerate().filter(|entry| (0..depth as i64).contains(entry.1)) {
                block[index as usize * inner + column] = on;
            }
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let inputs = || (Tensor::from([2i64, -1, 0, 3]), Sample::floats([]), Sample::floats([]));
        [0, -1].sampled(|axis| Sample::new(Self { depth: 3, axis }, inputs()))
    }
}

fn one_hot_of_each(primitive: &OneHot, inputs: &[Batched]) -> Larger {
    let [indices, on, off] = inputs else { return None };
    let (larger, rank) = (OneHot { axis: behind(primitive.axis), ..*primitive }, indices.shape().len() + 1);
    Some(vec![match on.shared().zip(off.shared()) {
        Some((on, off)) => larger.call((indices.stacked(), on, off)),
        None => {
            let is_on: Tensor = larger.call((indices.stacked(), Tensor::scalar(1i32), Tensor::scalar(0i32)));
            is_on.greater(0).select(on.aligned(rank), off.aligned(rank))
        }
    }])
}

#[bprop("OneHot")]
fn one_hot(primitive: OneHot, indices: Node, dout: Node) -> Grads {
    let hot: Node = primitive.call((indices, flag(true), flag(false)));
    Grads { on_value: hot.select(dout, 0.0).sum(), off_value: hot.select(0.0, dout).sum() }
}
