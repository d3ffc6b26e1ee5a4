//! The lengths and the scales that all the transforms share.

use crate::compute::scratch::collected;
use crate::prelude::*;

/// Which of a transform and its inverse is divided by the length.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FFTNorm {
    /// The inverse.
    Backward,
    /// Both, by its square root.
    Ortho,
    /// The forward transform.
    Forward,
}

/// The factor of a transform of this length.
pub(super) fn scale(norm: Option<FFTNorm>, is_inverse: bool, length: f64) -> f64 {
    match (norm.unwrap_or(FFTNorm::Backward), is_inverse) {
        (FFTNorm::Ortho, _) => length.sqrt().recip(),
        (FFTNorm::Backward, true) | (FFTNorm::Forward, false) => length.recip(),
        (FFTNorm::Backward, false) | (FFTNorm::Forward, true) => 1.0,
    }
}

pub(super) fn require_real(x: Node) -> Result<()> {
    ensure!(matches!(x.dtype(), DType::F32 | DType::F64), Type, "takes f32 or f64, not {}", x.dtype());
    Ok(())
}

pub(super) fn as_complex(x: Node) -> Result<Node> {
    ensure!(x.dtype().complex().is_some(), Type, "takes f32, f64, c64 or c128, not {}", x.dtype());
    Ok(if x.dtype().is_complex() { x } else { x.with_imag(0.0) })
}

/// The length that is `given`, or else the `default`.
pub(super) fn length(given: Option<i64>, default: i64) -> Result<usize> {
    let length = given.unwrap_or(default);
    ensure!(length >= 1, Value, "a signal needs a length of 1 or more, not {length}");
    Ok(length as usize)
}

/// `x` cut to `n` entries along an axis, or padded with zeros.
pub(super) fn resized(x: Node, axis: usize, n: usize) -> Result<Node> {
    let (shape, mut paddings) = (x.meta()?.shape().clone(), vec![[0; 2]; x.rank()]);
    paddings[axis][1] = n.saturating_sub(shape[axis]);
    let resized = match n.cmp(&shape[axis]) {
        std::cmp::Ordering::Less => x.narrow(axis as i64, 0, n),
        std::cmp::Ordering::Equal => x,
        std::cmp::Ordering::Greater => x.pad(paddings),
    };
    resized.meta().map(|_| resized)
}

pub(super) fn along_last(x: Node) -> usize {
    x.shape().last().copied().unwrap_or(1)
}

/// A constant vector in the real dtype of `x`.
pub(super) fn table(x: Node, len: usize, entry: &dyn Fn(usize) -> f64) -> Result<Node> {
    let entries = (0..len).map(entry);
    Ok(Node::constant(&match x.dtype().part() {
        DType::F32 => collected(entries.map(|entry| entry as f32))?.into(),
        _ => collected(entries)?.into(),
    }))
}
