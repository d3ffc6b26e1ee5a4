//! Where the largest and the smallest element lie.

use super::axes::{Axes, reduction_samples, with_indices};
use super::extreme::infer_extreme;
use super::loops::{Largest, Smallest, first_extremes};
use crate::prelude::*;

/// The `i64` index and the value of the first largest float or integer along an axis. NaN counts as the largest.
///
/// That element alone gets the gradient, also in a tie.
#[primitive(inputs(x), outputs(index, value), batch(stack(x), axes(axis)), methods(argmax_with_value(axis)))]
pub struct ArgMaxWithValue {
    /// The axis, which may be negative and is not empty.
    #[default(0)]
    pub axis: i64,
    /// Whether the axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ArgMaxWithValue {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        infer_extreme(x, &[self.axis], self.keep_dims).map(|value| (value.with_dtype(DType::I64), value))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut index: Unfilled<i64>, mut value: Unfilled<T>) -> Result<()> {
        x.shape().axis(self.axis).map(|axis| first_extremes::<Largest, T>(&x, axis, &mut index, &mut value))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axes, keep_dims| Self { axis: axes[0], keep_dims })
    }
}

#[bprop("ArgMaxWithValue")]
fn arg_max_with_value(x: Node, axis: i64, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), &[axis])?;
    Ok(Grads { x: sent_back(x, axis, axes.kept(out.0), axes.kept(dout.1)) })
}

/// The index of the first largest float or integer along an axis, which is removed. NaN counts as the largest.
#[primitive(inputs(x), outputs(index), no_grad(x), methods(argmax(axis)))]
pub struct Argmax {
    /// The axis, which may be negative and is not empty.
    #[default(-1)]
    pub axis: i64,
    /// The dtype of the result, `i32` or `i64`.
    #[default(DType::I32)]
    pub output_type: DType,
}

#[forward]
impl Argmax {
    fn validate(&self, x: &Abstract) -> Result<()> {
        validate_search(x, self.axis, self.output_type)
    }

    fn compose(&self, x: Node) -> Node {
        x.argmax_with_value(self.axis).0.cast(self.output_type)
    }
}

/// The `i64` index and the value of the first smallest float or integer along an axis. NaN counts as the smallest.
///
/// That element alone gets the gradient, also in a tie.
#[primitive(inputs(x), outputs(index, value), batch(stack(x), axes(axis)), methods(argmin_with_value(axis)))]
pub struct ArgMinWithValue {
    /// The axis, which may be negative and is not empty.
    #[default(0)]
    pub axis: i64,
    /// Whether the axis stays, with extent 1.
    #[default(false)]
    pub keep_dims: bool,
}

#[forward]
impl ArgMinWithValue {
    fn infer(&self, x: &Abstract) -> Result<(Abstract, Abstract)> {
        infer_extreme(x, &[self.axis], self.keep_dims).map(|value| (value.with_dtype(DType::I64), value))
    }

    fn kernel<T: Number>(&self, x: In<T>, mut index: Unfilled<i64>, mut value: Unfilled<T>) -> Result<()> {
        x.shape().axis(self.axis).map(|axis| first_extremes::<Smallest, T>(&x, axis, &mut index, &mut value))
    }

    fn samples() -> Vec<Sample> {
        reduction_samples(|axes, keep_dims| Self { axis: axes[0], keep_dims })
    }
}

#[bprop("ArgMinWithValue")]
fn arg_min_with_value(x: Node, axis: i64, out: (Node, Node), dout: (Node, Node)) -> Result<Grads> {
    let axes = Axes::new(&x.shape(), &[axis])?;
    Ok(Grads { x: sent_back(x, axis, axes.kept(out.0), axes.kept(dout.1)) })
}

/// The index of the first smallest float or integer along an axis, which is removed. NaN counts as the smallest.
#[primitive(inputs(x), outputs(index), no_grad(x), methods(argmin(axis)))]
pub struct Argmin {
    /// The axis, which may be negative and is not empty.
    #[default(-1)]
    pub axis: i64,
    /// The dtype of the result, `i32` or `i64`.
    #[default(DType::I32)]
    pub output_type: DType,
}

#[forward]
impl Argmin {
    fn validate(&self, x: &Abstract) -> Result<()> {
        validate_search(x, self.axis, self.output_type)
    }

    fn compose(&self, x: Node) -> Node {
        x.argmin_with_value(self.axis).0.cast(self.output_type)
    }
}

fn validate_search(x: &Abstract, axis: i64, output_type: DType) -> Result<()> {
    ensure!(x.dtype() != DType::Bool, Type, "takes floats or integers, not {x}");
    infer_extreme(x, &[axis], false)?;
    with_indices(x, axis, output_type).map(drop)
}

/// The gradient of `x`, of which `index` picked elements along an axis.
pub(super) fn sent_back(x: Node, axis: i64, index: Node, dout: Node) -> Node {
    GatherDGrad { shape: x.shape().to_vec(), dim: axis }.call((dout, index))
}
