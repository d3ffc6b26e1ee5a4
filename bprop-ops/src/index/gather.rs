//! Picking slices along an axis.

use super::rows::{Rows, plain, require_shape, wrapped};
use crate::batching::{Larger, moved, stack_of};
use crate::prelude::*;
use crate::sparse::looked_up;

/// The slices of `x` along an axis that `indices` names; the axes of `indices` take the place of that axis.
///
/// A negative index counts from the end, and one out of range is refused. A slice that is picked several times gets
/// the sum of their gradients.
#[primitive(
    inputs(x, indices),
    no_grad(indices),
    linear(x),
    separable(indices),
    batch(with = |gather, inputs| gather.batched(&inputs[0], &inputs[1].stacked(), inputs[1].shared()))
)]
pub struct Gather {
    /// The axis, which may be negative.
    pub axis: i64,
    /// The number of leading axes, all before `axis`, that `x` and `indices` share: each batch has its own indices.
    /// A negative number counts from the rank of `indices`.
    #[default(0)]
    pub batch_dims: i64,
}

impl Gather {
    /// The axis and the number of batch axes.
    fn resolve(&self, x: &Shape, indices: &Shape) -> Result<(usize, usize)> {
        let (axis, given) = (x.axis(self.axis)?, self.batch_dims);
        let shared = if given < 0 { given + indices.len() as i64 } else { given };
        let fits = (0..=axis.min(indices.len()) as i64).contains(&shared);
        ensure!(fits, Value, "`batch_dims` {given} is out of range for axis {axis} and indices of shape {indices:?}");
        let shared = shared as usize;
        ensure!(x[..shared] == indices[..shared], Value, "shapes {x:?} and {indices:?} differ in {shared} batch axes");
        Ok((axis, shared))
    }

    fn picked_shape(&self, x: &Shape, indices: &Shape) -> Result<Vec<usize>> {
        let (axis, shared) = self.resolve(x, indices)?;
        Ok([&x[..axis], &indices[shared..], &x[axis + 1..]].concat())
    }

    /// The gather for a stack of tables, and for a stack of `indices` unless those of one example serve all.
    fn of_stack(&self, x: &Shape, indices: &Shape, is_shared: bool) -> Option<Self> {
        let (axis, batch_dims) = self.resolve(x, indices).ok()?;
        Some(Self { axis: axis as i64 + 1, batch_dims: batch_dims as i64 + i64::from(!is_shared || batch_dims > 0) })
    }

    /// Gathers for each example, whose indices are a slice of `stack`, or else all `shared`.
    pub(crate) fn batched(&self, x: &Batched, stack: &Tensor, shared: Option<&Tensor>) -> Larger {
        let larger = self.of_stack(&x.shape(), &stack.shape().without(0), shared.is_some())?;
        Some(vec![match (x.shared(), shared, larger.batch_dims) {
            (Some(x), None, 1) => moved(&x.gather(stack, self.axis), larger.axis as usize - 1, 0),
            (_, Some(indices), 0) => larger.call((x.stacked(), indices)),
            _ => larger.call((x.stacked(), stack)),
        }])
    }

    #[inline(never)]
    fn rows<'a>(&self, x: &Shape, indices: &'a Indices) -> Result<Rows<'a>> {
        let (axis, shared) = self.resolve(x, indices.shape())?;
        Ok(Rows::along(wrapped("indices", indices, x[axis])?, x, axis, shared))
    }
}

#[forward]
impl Gather {
    fn infer(&self, x: &Abstract, indices: &Abstract) -> Result<Abstract> {
        Ok(x.with_shape(self.picked_shape(x.shape(), indices.shape())?))
    }

    fn kernel<T: Storable>(&self, x: In<T>, indices: Indices, mut y: Unfilled<T>) -> Result<()> {
        self.rows(x.shape(), &indices).map(|rows| rows.gather(&x, &mut y))
    }

    fn samples() -> Vec<Sample> {
        let inputs = || (Sample::floats([2, 3, 2]), Tensor::from_vec([2, 2], vec![1i64, -1, 0, 0]));
        [(0, 0), (1, 1), (-1, 1)].sampled(|(axis, batch_dims)| Sample::new(Self { axis, batch_dims }, inputs()))
    }
}

#[bprop("Gather", complex)]
fn gather(x: Node, indices: Node, axis: i64, batch_dims: i64, dout: Node) -> Grads {
    Grads { x: GatherGrad { shape: x.shape().to_vec(), axis, batch_dims }.call((dout, indices)) }
}

/// The gradient of `Gather`: zeros, with each slice of `dy` added where `Gather` would have read it.
#[primitive(
    inputs(dy, indices),
    no_grad(indices),
    linear(dy),
    adds_to_output,
    batch(with = |primitive, inputs| primitive.batched(&inputs[0], &inputs[1].stacked(), inputs[1].shared())),
    methods()
)]
pub struct GatherGrad {
    /// The shape of the result.
    pub shape: Vec<usize>,
    /// The result's axis that the indices refer to, which may be negative.
    pub axis: i64,
    /// The number of leading axes that the result and `indices` share.
    #[default(0)]
    pub batch_dims: i64,
}

impl GatherGrad {
    fn transposed(&self) -> Gather {
        Gather { axis: self.axis, batch_dims: self.batch_dims }
    }

    /// The counterpart of [`Gather::batched`].
    pub(crate) fn batched(&self, dy: &Batched, stack: &Tensor, shared: Option<&Tensor>) -> Larger {
        let Gather { axis, batch_dims } =
            self.transposed().of_stack(&Shape::from(&self.shape), &stack.shape().without(0), shared.is_some())?;
        let larger = Self { shape: stack_of(dy.count(), &self.shape), axis, batch_dims };
        Some(vec![larger.call((dy.stacked(), shared.filter(|_| batch_dims == 0).unwrap_or(stack)))])
    }
}

#[forward]
impl GatherGrad {
    fn infer(&self, dy: &Abstract, indices: &Abstract) -> Result<Abstract> {
        require_shape("dy", dy, &self.transposed().picked_shape(&Shape::from(&self.shape), indices.shape())?)?;
        Ok(dy.with_shape(&self.shape))
    }

    fn kernel<T: Number>(&self, dy: In<T>, indices: Indices, mut y: Out<T>) -> Result<()> {
        self.transposed().rows(y.shape(), &indices).map(|rows| rows.add(&dy, &mut y))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new(vec![2, 4], 1), (Sample::floats([2, 3]), Tensor::from([3i32, 0, -1])))]
    }
}

#[bprop("GatherGrad", complex)]
fn gather_grad(primitive: GatherGrad, indices: Node, dout: Node) -> Grads {
    Grads { dy: primitive.transposed().call((dout, indices)) }
}

/// `Gather` without batch axes, for indices from 0 to the extent - 1. On the first axis its gradient is row-sparse.
#[primitive(
    inputs(x, indices),
    no_grad(indices),
    linear(x),
    batch(with = sparse_gather_of_each),
    methods(sparse_gather(axis))
)]
pub struct SparseGatherV2 {
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl SparseGatherV2 {
    fn infer(&self, x: &Abstract, indices: &Abstract) -> Result<Abstract> {
        Gather::new(self.axis).infer(x, indices)
    }

    fn kernel<T: Storable>(&self, x: In<T>, indices: Indices, mut y: Unfilled<T>) -> Result<()> {
        let axis = x.shape().axis(self.axis)?;
        Rows::along(plain("indices", &indices, x.shape()[axis])?, x.shape(), axis, 0).gather(&x, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, (Sample::floats([3, 3]), Tensor::from([2i64, 0, 2]))))
    }
}

fn sparse_gather_of_each(primitive: &SparseGatherV2, inputs: &[Batched]) -> Larger {
    let ([x, indices], axis) = (inputs.first_chunk()?, inputs[0].shape().axis(primitive.axis).ok()?);
    let stack = indices.stacked();
    match x.shared() {
        Some(x) => Some(vec![moved(&primitive.call((x, stack)), axis, 0)]),
        None => Gather::new(primitive.axis).batched(x, &without_wrapping(stack, x.shape()[axis]), None),
    }
}

/// Indices of which `Gather` refuses the negative ones, and does not count them from the end.
pub(crate) fn without_wrapping(indices: Tensor, extent: usize) -> Tensor {
    let indices = indices.cast(DType::I64);
    indices.less(0).select(indices.minimum(-1 - extent as i64), &indices)
}

#[bprop("SparseGatherV2")]
fn sparse_gather(x: Node, indices: Node, axis: i64, dout: Node) -> Grads {
    Grads { x: GatherGrad::new(x.shape().to_vec(), axis).call((dout, indices)) }
}

#[bprop("SparseGatherV2", fallback)]
fn sparse_gather_by_rows(x: Node, indices: Node, axis: i64, dout: Node) -> Result<Grads> {
    let by_rows = x.shape().axis(axis)? == 0;
    Ok(if by_rows { Grads { x: looked_up(x, indices, dout) } } else { sparse_gather(x, indices, axis, dout) })
}
