//! The sum over axes, which fused groups compute on their way out.

use super::{BroadcastToExt, ReshapeExt};
use crate::primitive::{Binding, Bound, Forward, Signature, unsupported};
use crate::{DType, Node, Operand, Result, Sample, Shape, View, bprop, primitive};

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
            return Binding::view(&signature, Box::new(move |x: View| Ok(vec![x.reshape(&shape)?])));
        }
        Ok(Binding::new(x.with_shape(shape), Bound::Sum(kept)))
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
