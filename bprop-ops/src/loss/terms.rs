//! What the losses ask of their operands, and how they reduce their terms.

use crate::prelude::*;

/// What a loss makes of its terms.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossReduction {
    /// It returns them.
    None,
    /// Their mean, of rank 0. The mean of no terms is NaN.
    Mean,
    /// Their sum, of rank 0.
    Sum,
}

impl LossReduction {
    pub(super) const ALL: [Self; 3] = [Self::None, Self::Mean, Self::Sum];

    pub(crate) fn reduce(self, terms: Node) -> Node {
        match self {
            Self::None => terms,
            Self::Mean => terms.mean(),
            Self::Sum => terms.sum(),
        }
    }

    /// The gradient of a loss whose terms have these `slopes`.
    pub(super) fn chain(self, dout: Node, slopes: Node) -> Node {
        slopes * if self == Self::Mean { dout / slopes.size().max(1) as f64 } else { dout }
    }
}

pub(super) fn require_floats<'a>(operands: impl IntoIterator<Item = &'a Abstract>) -> Result<()> {
    let other = operands.into_iter().find(|operand| !operand.dtype().is_float());
    other.map_or(Ok(()), |operand| Err(error!(Type, "expected floats, found {operand}")))
}

/// Refuses anything but floats of one dtype and shape.
pub(super) fn require_alike(first: &Abstract, second: &Abstract) -> Result<()> {
    require_floats([first])?;
    ensure!(first.dtype() == second.dtype(), Type, "the operands {first} and {second} must have one dtype");
    ensure!(first.shape() == second.shape(), Value, "the operands {first} and {second} must have one shape");
    Ok(())
}

/// Refuses anything but `logits [N, C]` with `labels [N]`.
pub(super) fn require_a_label_a_row(logits: &[usize], labels: &[usize]) -> Result<()> {
    let fits = logits.len() == 2 && labels == &logits[..1];
    ensure!(fits, Value, "expected logits [N, C] and labels [N], found shapes {logits:?} and {labels:?}");
    Ok(())
}

pub(super) fn require_classes<'a>(mut labels: impl Iterator<Item = &'a i64>, classes: usize) -> Result<()> {
    let stray = labels.find(|&&label| label as u64 >= classes as u64);
    stray.map_or(Ok(()), |label| Err(error!(Value, "the label {label} is not one of {classes} classes")))
}
