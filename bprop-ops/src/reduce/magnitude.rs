//! Units in which the powers of some elements neither overflow nor underflow.

use super::axes::Axes;
use super::loops::{End, Largest, fold_axes};
use crate::batching::{Larger, behind};
use crate::prelude::*;

/// A unit for floats: their largest absolute value over some axes, which keep extent 1, and 1 in place of 0.
#[primitive(inputs(x), no_grad(x), batch(with = magnitude_of_each), methods())]
pub(crate) struct Magnitude {
    /// Distinct axes, which may be negative. An empty list means none.
    pub(crate) axis: Vec<i64>,
    /// A value that counts beside the elements.
    #[default(0.0)]
    pub(crate) least: f64,
    /// Whether the unit is rounded down to a power of two, by which division is exact.
    #[default(true)]
    pub(crate) rounded: bool,
}

impl Magnitude {
    /// The power of two for the elements along `axes`, and for an `epsilon` that is compared with their squares.
    pub(crate) fn for_squares(x: Node, axes: &[i64], epsilon: f64) -> Node {
        Self { axis: axes.into(), least: epsilon.abs().sqrt(), rounded: true }.call(x)
    }

    /// The power of two at or below a size, and no smaller than the least normal one.
    pub(crate) fn power_of_two(size: f64) -> f64 {
        f64::from_bits(size.max(f64::MIN_POSITIVE).to_bits() & f64::INFINITY.to_bits())
    }
}

#[forward]
impl Magnitude {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        Ok(if self.axis.is_empty() { x.clone() } else { x.with_shape(Axes::new(x.shape(), &self.axis)?.result(true)) })
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        if self.axis.is_empty() {
            y.copy_from_slice(&x);
        } else {
            fold_axes(&x, &self.axis, &mut y, T::ZERO, |a, b| Largest::pick(a.abs(), b.abs()))?;
        }
        for unit in y.iter_mut() {
            let size = Largest::pick(unit.abs(), T::of(self.least));
            let rounded = if self.rounded { T::of(Self::power_of_two(size.to_f64())) } else { size };
            *unit = if size > T::ZERO { rounded } else { T::ONE };
        }
        Ok(())
    }
}

/// `x / unit`, where an infinite `x` is one infinite unit.
#[primitive(inputs(x, unit), outputs(out), linear(x), domain(unit = 0.5..2.0), methods())]
pub(super) struct InUnits;

#[forward]
impl InUnits {
    fn element<T: Real>(x: T, unit: T) -> T {
        if x.is_infinite() & unit.is_infinite() { T::ONE.copysign(x) } else { x / unit }
    }
}

#[bprop("InUnits")]
fn in_units(unit: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout / unit, unit: -(dout / unit) * out }
}

fn magnitude_of_each(primitive: &Magnitude, inputs: &[Batched]) -> Larger {
    let axis = primitive.axis.iter().copied().map(behind).collect();
    Some(vec![Magnitude { axis, ..*primitive }.call(inputs[0].stacked())])
}
