//! The largest and the smallest element so far.

use super::axes::with_indices;
use super::loops::{End, Largest, Scan, Smallest};
use super::position::sent_back;
use crate::prelude::*;

/// The largest float or integer so far along an axis, and its `i64` index. NaN counts as the largest.
///
/// A tie goes to the latest element. Each gradient goes to the element that its index names.
#[primitive(inputs(x), outputs(values, indices), batch(stack(x), axes(axis)))]
pub struct Cummax {
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl Cummax {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        with_indices(x, self.axis, DType::I64)
    }

    fn kernel<T: Number>(&self, x: In<T>, mut values: Unfilled<T>, mut indices: Unfilled<i64>) -> Result<()> {
        running_extremes::<Largest, _, _>(&x, self.axis, &mut values, &mut indices)
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, Sample::floats([3, 4])))
    }
}

#[bprop("Cummax")]
fn cummax(x: Node, axis: i64, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: sent_back(x, axis, out.1, dout.0) }
}

/// The smallest float or integer so far along an axis, and its `i32` index. NaN counts as the smallest.
///
/// A tie goes to the latest element. Each gradient goes to the element that its index names.
#[primitive(inputs(x), outputs(values, indices), batch(stack(x), axes(axis)))]
pub struct Cummin {
    /// The axis, which may be negative.
    pub axis: i64,
}

#[forward]
impl Cummin {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        with_indices(x, self.axis, DType::I32)
    }

    fn kernel<T: Number>(&self, x: In<T>, mut values: Unfilled<T>, mut indices: Unfilled<i32>) -> Result<()> {
        running_extremes::<Smallest, _, _>(&x, self.axis, &mut values, &mut indices)
    }

    fn samples() -> Vec<Sample> {
        [0, -1].sampled(|axis| Sample::new(Self { axis }, Sample::floats([3, 4])))
    }
}

#[bprop("Cummin")]
fn cummin(x: Node, axis: i64, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: sent_back(x, axis, out.1, dout.0) }
}

fn running_extremes<E: End, T: Number, I: Number>(
    x: &In<T>,
    axis: i64,
    values: &mut [T],
    indices: &mut [I],
) -> Result<()> {
    let scan = Scan::new(x.shape(), axis, false)?;
    scan.run(
        [x],
        values,
        E::farthest(),
        #[inline(always)]
        |best, [x]| {
            *best = E::pick(x, *best);
            *best
        },
    );
    scan.run(
        [x, values],
        indices,
        (I::ZERO, I::ZERO),
        #[inline(always)]
        |(position, latest), [x, best]| {
            *latest = if (x == best) | x.is_nan() { *position } else { *latest };
            *position = position.plus(I::ONE);
            *latest
        },
    );
    Ok(())
}
