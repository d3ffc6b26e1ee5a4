//! The sum over axes, which fused groups compute on their way out.

use super::{BroadcastToExt, ReshapeExt, SplitV};
use crate::kernel::Summation;
use crate::util::CollectCold;
use crate::{Abstract, DType, Node, Operand, Primitive, Real, Result, Sample, Shape, bprop, forward, primitive};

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

#[forward]
impl ReduceSum {
    fn summation(&self, x: &Abstract) -> Result<Summation> {
        let shape = x.shape();
        let axes = if self.axis.is_empty() && !self.skip_mode {
            (0..shape.len()).collect_cold()
        } else {
            shape.axes(&self.axis)?
        };
        let extent = |axis| if axes.contains(&axis) { self.keep_dims.then_some(1) } else { Some(shape[axis]) };
        let result: Shape = (0..shape.len()).filter_map(extent).collect_cold();
        Ok(Summation::new(axes, result))
    }

    fn samples() -> Vec<Sample> {
        let over = |axis: &[i64], keep_dims| {
            Sample::new(Self { axis: axis.into(), keep_dims, skip_mode: false }, Sample::floats([2, 3, 2]))
        };
        vec![over(&[], false), over(&[0, -1], false), over(&[1], true)]
    }
}

#[bprop("ReduceSum", complex)]
fn reduce_sum(primitive: ReduceSum, x: Node, dout: Node) -> Result<Grads> {
    let kept = ReduceSum { keep_dims: true, ..primitive }.summation(&x.meta()?)?.shape;
    Ok(Grads { x: dout.reshape(kept).broadcast_to(x.shape()) })
}

/// What a primitive that declares a summation is, in terms of other primitives.
pub fn composed_sum(x: Node, declared: &dyn Fn(&Abstract) -> Result<Vec<Summation>>) -> Result<Vec<Node>> {
    let sum @ Summation { axes, shape, divisor } = &declared(&x.meta()?)?[0];
    let divided = |sum: Node| if *divisor == 1.0 { sum } else { sum / *divisor };
    let Some(axis) = sum.short_axis(&x.shape()) else {
        let axis = axes.iter().map(|&axis| axis as i64).collect_cold();
        return Ok(vec![divided(ReduceSum { axis, keep_dims: true, skip_mode: true }.call::<Node>(x).reshape(shape))]);
    };
    let count = x.shape()[axis];
    let slices = SplitV { size_splits: vec![1; count], split_dim: axis as i64, num_split: count }.call(x);
    let mut terms = slices.into_iter().map(|term| term.reshape(shape));
    // Several steps in `f32` would round, or overflow, where the partial sums in `f64` do not.
    if x.dtype() == DType::F32 && (count > 2 || *divisor != 1.0) {
        let [a, b, c, d] = [(); 4].map(|()| terms.next().unwrap_or_else(|| x.scalar_like(0.0)));
        return Ok(vec![SumOfFour { factor: divisor.recip() }.call((a, b, c, d))]);
    }
    Ok(terms.reduce(|sum, term| sum + term).map(divided).into_iter().collect())
}

/// `(a + b + c + d) * factor`, worked out in `f64`.
#[primitive(inputs(a, b, c, d), outputs(out), linear(a, b, c, d), methods())]
struct SumOfFour {
    /// A constant.
    #[default(1.0)]
    factor: f64,
}

#[forward]
impl SumOfFour {
    fn element<T: Real>(&self, a: T, b: T, c: T, d: T) -> T {
        T::of((a.to_f64() + b.to_f64() + c.to_f64() + d.to_f64()) * self.factor)
    }
}

#[bprop("SumOfFour", complex)]
fn sum_of_four(factor: f64, dout: Node) -> Grads {
    let share = dout * factor;
    Grads { a: share, b: share, c: share, d: share }
}
