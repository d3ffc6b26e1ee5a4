//! The sum over axes, which fused groups compute on their way out.

use super::{BroadcastToExt, ReshapeExt, SplitV};
use crate::primitive::{Binding, Bound, Forward, Grouped, Signature, unsupported};
use crate::{DType, Node, Operand, Primitive, Result, Sample, Shape, View, bprop, primitive};

/// The sum of floats or integers over some axes, in the dtype of `x`. The sum of no elements is 0.
#[primitive(inputs(x), linear(x), methods(sum(), sum_over(axis), sum_keeping(axis, keep_dims = true)))]
pub struct ReduceSum {
    /// Distinct axes, which may be negative. An empty list means all.
    #[default(Vec::new())]
    pub axis: Vec<i64>,
    /// Whether each summed axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
    /// Whether an empty `axis` means none instead.
    #[default(false)]
    pub skip_mode: bool,
}

impl ReduceSum {
    /// The shape of the result with the summed axes kept, and without them.
    fn shapes(&self, shape: &Shape) -> Result<(Shape, Shape)> {
        let axes = shape.axes(&self.axis)?;
        let is_summed = |axis: &usize| axes.contains(axis) || (axes.is_empty() && !self.skip_mode);
        let kept = (0..shape.len()).map(|axis| if is_summed(&axis) { 1 } else { shape[axis] }).collect();
        Ok((kept, (0..shape.len()).filter(|axis| !is_summed(axis)).map(|axis| shape[axis]).collect()))
    }
}

/// The only summed axis, if it is so short and the result so large that adding its slices beats keeping partial sums.
fn short_axis(shape: &Shape, kept: &Shape) -> Option<usize> {
    let axis = (0..shape.len()).find(|&axis| shape[axis] != kept[axis])?;
    ((2..=4).contains(&shape[axis]) && kept.size() >= 4096 && shape.with(axis, 1) == kept).then_some(axis)
}

#[diagnostic::do_not_recommend]
impl Forward for ReduceSum {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let x = &signature.inputs.group(0)[0];
        x.require_dense("x")?;
        if x.dtype == DType::Bool {
            return Err(unsupported(x.dtype, "floats or integers"));
        }
        let (kept, dropped) = self.shapes(&x.shape)?;
        let shape = if self.keep_dims { kept.clone() } else { dropped };
        if kept == x.shape {
            return Binding::view(&signature, &|x: View| Ok(vec![x.reshape(&shape)?]));
        }
        if short_axis(&x.shape, &kept).is_some() {
            return Ok(Binding::composition());
        }
        Ok(Binding::new(x.with_shape(shape), Bound::Sum(kept)))
    }

    fn composition(&self, inputs: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        let x: Node = inputs.get(0);
        let (kept, dropped) = self.shapes(&x.shape()).ok()?;
        let axis = short_axis(&x.shape(), &kept)?;
        let count = x.shape()[axis];
        let terms = SplitV { size_splits: vec![1; count], split_dim: axis as i64, num_split: count }.call(x);
        let shape = if self.keep_dims { kept } else { dropped };
        Some(Ok(terms
            .into_iter()
            .map(|term| term.reshape(&shape))
            .reduce(|sum, term| sum + term)
            .into_iter()
            .collect()))
    }

    fn sample_calls() -> Vec<Sample> {
        let over = |axis: &[i64], keep_dims| {
            Sample::new(Self { axis: axis.into(), keep_dims, skip_mode: false }, Sample::floats([2, 3, 2]))
        };
        vec![over(&[], false), over(&[0, -1], false), over(&[1], true)]
    }
}

#[bprop("ReduceSum")]
fn reduce_sum(primitive: ReduceSum, x: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: dout.reshape(primitive.shapes(&x.shape())?.0).broadcast_to(x.shape()) })
}
