//! The declaration that a primitive is a sum, and how the engines then compute it.

use super::{Binding, Bound, Signature, unsupported};
use crate::{DType, Result, Shape, ensure};

/// What `fn summation` returns: the primitive is the sum of its input over some axes, and fuses as `ReduceSum` does.
#[derive(Clone, Debug)]
pub struct Summation {
    pub(crate) axes: Vec<usize>,
    pub(crate) shape: Shape,
    pub(crate) divisor: f64,
}

impl Summation {
    /// The sum over distinct `axes`. The result has this `shape`, which holds one element for each position along the others.
    pub fn new(axes: impl Into<Vec<usize>>, shape: impl Into<Shape>) -> Self {
        Self { axes: axes.into(), shape: shape.into(), divisor: 1.0 }
    }

    /// A sum of floats that is divided while it is still an `f64`, as for a mean.
    pub fn divided_by(self, divisor: f64) -> Self {
        Self { divisor, ..self }
    }

    /// The shape of the result with the summed axes kept.
    fn kept(&self, whole: &Shape) -> Shape {
        (0..whole.len()).map(|axis| if self.axes.contains(&axis) { 1 } else { whole[axis] }).collect()
    }

    /// The only summed axis, if it is so short and the result so large that adding its slices beats keeping partial sums.
    pub(crate) fn short_axis(&self, whole: &Shape) -> Option<usize> {
        let kept = self.kept(whole);
        let axis = (0..whole.len()).find(|&axis| whole[axis] != kept[axis])?;
        ((2..=4).contains(&whole[axis]) && kept.size() >= 4096 && whole.with(axis, 1) == kept).then_some(axis)
    }
}

impl Binding {
    pub fn summation(signature: &Signature<'_>, sum @ Summation { axes, shape, divisor }: &Summation) -> Result<Self> {
        let (x, is_divided) = (&signature.inputs.items[0], *divisor != 1.0);
        signature.require_dense()?;
        if x.dtype == DType::Bool || x.dtype.is_storage() || is_divided && !x.dtype.is_float() {
            return Err(unsupported(x.dtype, if is_divided { "floats" } else { "floats or integers" }));
        }
        let kept = sum.kept(&x.shape);
        let fits = axes.iter().enumerate().all(|(at, axis)| *axis < x.rank() && !axes[..at].contains(axis))
            && shape.size() == kept.size();
        ensure!(fits, Value, "a sum of {x} over axes {axes:?} cannot have shape {shape:?}");
        if kept == x.shape && !is_divided {
            return Self::view(signature, &|x| Ok(vec![x.reshape(shape)?]));
        }
        if sum.short_axis(&x.shape).is_some() || is_divided && (kept == x.shape || x.size() == 0) {
            return Ok(Self::composition());
        }
        Ok(Self::new(x.with_shape(shape), Bound::Sum(kept, *divisor)))
    }
}
