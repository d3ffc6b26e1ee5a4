//! The axes that a reduction removes.

use crate::prelude::*;

/// The axes of a shape that are reduced.
pub(super) struct Axes {
    shape: Shape,
    /// In ascending order.
    reduced: Vec<usize>,
}

impl Axes {
    /// Distinct axes that may be negative. An empty list means all.
    #[inline(never)]
    pub(super) fn new(shape: &Shape, axes: &[i64]) -> Result<Self> {
        let mut reduced = if axes.is_empty() { (0..shape.len()).collect() } else { shape.axes(axes)? };
        reduced.sort_unstable();
        Ok(Self { shape: shape.clone(), reduced })
    }

    /// The number of elements behind each result.
    pub(super) fn count(&self) -> usize {
        self.reduced.iter().map(|&axis| self.shape[axis]).product()
    }

    pub(super) fn positions(&self) -> &[usize] {
        &self.reduced
    }

    /// All the axes, with the reduced ones at the end.
    pub(super) fn moved_last(&self) -> Vec<usize> {
        (0..self.shape.len()).filter(|axis| !self.reduced.contains(axis)).chain(self.reduced.iter().copied()).collect()
    }

    /// The shape of the result.
    #[inline(never)]
    pub(super) fn result(&self, keep_dims: bool) -> Shape {
        let extent = |(axis, &extent)| if self.reduced.contains(&axis) { keep_dims.then_some(1) } else { Some(extent) };
        self.shape.iter().enumerate().filter_map(extent).collect()
    }

    /// A result with the reduced axes put back, so that it broadcasts against the input.
    pub(super) fn kept(&self, result: Node) -> Node {
        result.reshape(self.result(true))
    }
}

/// Refuses an input that holds no floats.
pub(super) fn require_floats(x: &Abstract) -> Result<()> {
    ensure!(x.dtype().is_float(), Type, "takes floats, not {x}");
    Ok(())
}

/// The abstracts of `x` and of as many indices along one of its axes, if `dtype` can hold those.
pub(crate) fn with_indices(x: &Abstract, axis: i64, dtype: DType) -> Result<(Abstract, Abstract)> {
    let extent = x.shape()[x.shape().axis(axis)?];
    ensure!(dtype.is_integer(), Type, "indices are i32 or i64, not {dtype}");
    ensure!(dtype == DType::I64 || i32::try_from(extent).is_ok(), Value, "{extent} positions do not fit in {dtype}");
    Ok((x.clone(), x.with_dtype(dtype)))
}

/// Calls over all axes, two that are apart, and one that is kept.
pub(super) fn reduction_samples<P: Primitive>(primitive: fn(Vec<i64>, bool) -> P) -> Vec<Sample> {
    let sample = |(axes, keep_dims)| Sample::new(primitive(axes, keep_dims), Sample::floats([2, 3, 2]));
    [(vec![0, 1, 2], false), (vec![-1, 0], false), (vec![1], true)].sampled(sample)
}
