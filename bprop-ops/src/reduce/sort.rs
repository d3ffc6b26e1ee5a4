//! Sorting.

use super::axes::with_indices;
use super::loops::sort_axis;
use super::position::sent_back;
use crate::prelude::*;

/// Floats or integers sorted along an axis, and the `i32` index that each came from. NaN counts as the largest.
///
/// Equal elements keep their order in either direction. The gradient follows the indices.
#[primitive(
    inputs(x),
    outputs(values, indices),
    batch(stack(x), axes(axis)),
    methods(sort(axis), sort_descending(axis, descending = true))
)]
pub struct Sort {
    /// The axis, which may be negative.
    #[default(-1)]
    pub axis: i64,
    /// Whether the largest comes first.
    #[default(false)]
    pub descending: bool,
}

#[forward]
impl Sort {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        with_indices(x, self.axis, DType::I32)
    }

    fn kernel<T: Number>(&self, x: In<T>, mut values: Unfilled<T>, mut indices: Unfilled<i32>) -> Result<()> {
        sort_axis(&x, self.axis, self.descending, &mut values, &mut indices)
    }

    fn samples() -> Vec<Sample> {
        let sample = |axis, descending| Sample::new(Self { axis, descending }, Sample::floats([3, 4]));
        vec![sample(0, false), sample(-1, true)]
    }
}

#[bprop("Sort")]
fn sort(x: Node, axis: i64, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: sent_back(x, axis, out.1, dout.0) }
}

/// The `k` largest floats or integers along the last axis, in descending order, and their `i32` indices.
///
/// NaN counts as the largest, and of equal elements the earlier comes first. The gradient follows the indices.
#[primitive(inputs(x), outputs(values, indices), batch(stack(x)))]
pub struct TopK {
    /// How many to take, at most the extent of the last axis.
    pub k: usize,
    /// Has no effect: the result is always sorted.
    #[default(true)]
    pub sorted: bool,
}

#[forward]
impl TopK {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        let (last, (values, indices)) = (x.shape().axis(-1)?, with_indices(x, -1, DType::I32)?);
        ensure!(self.k <= x.shape()[last], Value, "cannot take {} elements from the last axis of {x}", self.k);
        let shape = x.shape().with(last, self.k);
        Ok((values.with_shape(&shape), indices.with_shape(shape)))
    }

    fn kernel<T: Number>(x: In<T>, mut values: Unfilled<T>, mut indices: Unfilled<i32>) -> Result<()> {
        sort_axis(&x, -1, true, &mut values, &mut indices)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new(2), Sample::floats([2, 5]))]
    }
}

#[bprop("TopK")]
fn top_k(x: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: sent_back(x, -1, out.1, dout.0) }
}
