//! Reversing and rotating axes.

use bprop::kernel::parallel;

use super::route::{Route, Span};
use crate::batching::{Larger, stack_of};
use crate::prelude::*;

/// The elements that repay a task for another thread.
const PIECE: usize = 1 << 16;

/// `x` backwards along some axes, without a copy.
#[primitive(inputs(x), linear(x), methods(reverse(axis)))]
pub struct ReverseV2 {
    /// Distinct axes, which may be negative. An empty list reverses none.
    pub axis: Vec<i64>,
}

#[forward]
impl ReverseV2 {
    fn view(&self, x: View) -> Result<View> {
        let mut axes = x.shape().axes(&self.axis)?.into_iter();
        axes.try_fold(x, |x, axis| x.slice(axis, x.shape()[axis].saturating_sub(1), x.shape()[axis], -1))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: vec![-1, 0] }, Sample::floats([2, 2, 3]))]
    }
}

#[bprop("ReverseV2", complex)]
fn reverse(axis: &[i64], dout: Node) -> Grads {
    Grads { x: dout.reverse(axis) }
}

/// Moves the elements of `x` towards higher positions; those that fall off the end come back at the start.
#[primitive(inputs(x), linear(x), batch(with = roll_each), methods(roll(shifts, dims)))]
pub struct Roll {
    /// The number of places, which may be negative, for each entry of `dims`.
    pub shifts: Vec<i64>,
    /// The axes, which may be negative or repeat. Without them, one shift moves all elements in row-major order.
    #[default(None)]
    pub dims: Option<Vec<i64>>,
}

impl Roll {
    /// The shape in which elements move, and the shift of each of its axes, from 0 to the extent.
    fn resolve(&self, shape: &Shape) -> Result<(Shape, Vec<usize>)> {
        let (shape, dims) = match &self.dims {
            Some(dims) => (shape.clone(), &dims[..]),
            None => ([shape.size()].into(), &[0][..]),
        };
        let (given, wanted) = (self.shifts.len(), dims.len());
        ensure!(given == wanted, Value, "`shifts` has {given} entries, but `dims` calls for {wanted}");
        let mut totals = vec![0; shape.len()];
        for (&shift, &dim) in self.shifts.iter().zip(dims) {
            let axis = shape.axis(dim)?;
            let extent = shape[axis].max(1);
            totals[axis] = (totals[axis] + shift.rem_euclid(extent as i64) as usize) % extent;
        }
        Ok((shape, totals))
    }
}

#[forward]
impl Roll {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.resolve(x.shape()).map(|_| x.clone())
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let (shape, shifts) = self.resolve(x.shape())?;
        if shape.is_empty() {
            y.copy_from_slice(&x);
            return Ok(());
        }
        // Slices along a first axis that stays are rolled apart.
        let (slice, stays) = (shape.without(0).size().max(1), shifts[0] == 0);
        let piece = if stays { PIECE.next_multiple_of(slice) } else { x.len().max(1) };
        parallel(y.chunks_mut(piece).zip(x.chunks(piece)), |(y, x)| {
            let shape = shape.with(0, x.len() / slice);
            let spans = |axis: usize| {
                let (wrapped, rest) = (shifts[axis], shape[axis] - shifts[axis]);
                vec![Span::consecutive(wrapped, rest, 0), Span::consecutive(rest, 0, wrapped)]
            };
            Route::between(&shape, &shape, spans).copy(x, y);
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let rolls = [Self::new([4]), Self { shifts: vec![1, -1, 5], dims: Some(vec![0, 1, -1]) }];
        rolls.sampled(|roll| Sample::new(roll, Sample::floats([2, 3])))
    }
}

fn roll_each(primitive: &Roll, inputs: &[Batched]) -> Larger {
    let (shape, shifts) = primitive.resolve(&inputs[0].shape()).ok()?;
    let larger = Roll {
        shifts: shifts.iter().map(|&shift| shift as i64).collect(),
        dims: Some((1..=shape.len() as i64).collect()),
    };
    Some(vec![larger.call(inputs[0].stacked().reshape(stack_of(inputs[0].count(), &shape)))])
}

#[bprop("Roll", complex)]
fn roll(primitive: Roll, dout: Node) -> Result<Grads> {
    let shifts: Vec<i64> = primitive.resolve(&dout.shape())?.1.iter().map(|&shift| -(shift as i64)).collect();
    let dims = primitive.dims.map(|_| (0..shifts.len() as i64).collect());
    Ok(Grads { x: Roll { shifts, dims }.call(dout) })
}
