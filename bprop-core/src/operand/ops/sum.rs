//! The sum over axes, which fused groups compute on their way out.

use super::{BroadcastToExt, ReshapeExt, SplitV};
use crate::operand::Forward;
use crate::primitive::{Binding, Bound, Grouped, Signature, unsupported};
use crate::{DType, Node, Operand, Primitive, Real, Result, Sample, Shape, View, bprop, forward, primitive};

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

    /// The sum over `divisor`, if the axis is short.
    fn of_slices(&self, x: Node, divisor: f64) -> Option<Node> {
        let (kept, dropped) = self.shapes(&x.shape()).ok()?;
        let axis = short_axis(&x.shape(), &kept)?;
        let (count, shape) = (x.shape()[axis], if self.keep_dims { kept } else { dropped });
        let slices = SplitV { size_splits: vec![1; count], split_dim: axis as i64, num_split: count }.call(x);
        let mut terms = slices.into_iter().map(|term| term.reshape(&shape));
        // Several steps in `f32` would round, or overflow, where the partial sums in `f64` do not.
        if x.dtype() == DType::F32 && (count > 2 || divisor != 1.0) {
            let [a, b, c, d] = [(); 4].map(|()| terms.next().unwrap_or_else(|| x.scalar_like(0.0)));
            return Some(SumOfFour { factor: divisor.recip() }.call((a, b, c, d)));
        }
        terms.reduce(|sum, term| sum + term).map(|sum| if divisor == 1.0 { sum } else { sum / divisor })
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
        Ok(Binding::new(x.with_shape(shape), Bound::Sum(kept, 1.0)))
    }

    fn composition(&self, inputs: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        self.of_slices(inputs.get(0), 1.0).map(|sum| Ok(vec![sum]))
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

/// The sum of floats over some axes, divided by a constant while it is still an `f64`.
#[primitive(inputs(x), linear(x), methods())]
pub struct DividedSum {
    /// Distinct axes, which may be negative. An empty list means all.
    pub axis: Vec<i64>,
    /// Whether each summed axis stays, with extent 1.
    pub keep_dims: bool,
    /// The constant.
    pub divisor: f64,
}

impl DividedSum {
    fn undivided(&self) -> ReduceSum {
        ReduceSum { axis: self.axis.clone(), keep_dims: self.keep_dims, skip_mode: false }
    }
}

#[diagnostic::do_not_recommend]
impl Forward for DividedSum {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let x = &signature.inputs.group(0)[0];
        if !x.dtype.is_float() {
            return Err(unsupported(x.dtype, "floats"));
        }
        let mut binding = self.undivided().bind(signature)?;
        match &mut binding.bound {
            Bound::Sum(_, divisor) if x.size() > 0 => *divisor = self.divisor,
            _ => binding = Binding::composition(),
        }
        Ok(binding)
    }

    fn composition(&self, inputs: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        let (x, sum): (Node, _) = (inputs.get(0), self.undivided());
        Some(Ok(vec![sum.of_slices(x, self.divisor).unwrap_or_else(|| sum.call::<Node>(x) / self.divisor)]))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self { axis: vec![0, -1], keep_dims: false, divisor: 3.0 }, Sample::floats([2, 3, 2]))]
    }
}

#[bprop("DividedSum")]
fn divided_sum(primitive: DividedSum, x: Node, divisor: f64, dout: Node) -> Result<Grads> {
    Ok(Grads { x: (dout / divisor).reshape(primitive.undivided().shapes(&x.shape())?.0).broadcast_to(x.shape()) })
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

#[bprop("SumOfFour")]
fn sum_of_four(factor: f64, dout: Node) -> Grads {
    let share = dout * factor;
    Grads { a: share, b: share, c: share, d: share }
}
