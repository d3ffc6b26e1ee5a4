//! The derivatives that all normalisations share, as compositions.

use crate::prelude::*;
use crate::reduce::Magnitude;

/// `x`, standardised over some axes. A rule pays only for the parts that it uses.
pub(super) struct Standardized {
    mean: Mean,
    is_centered: bool,
    deviation: Node,
    rstd: Node,
    unit: Node,
}

struct Mean {
    axes: Vec<i64>,
    count: f64,
}

impl Mean {
    fn of(&self, values: Node) -> Node {
        if self.axes.is_empty() { values } else { values.mean_keeping(&self.axes) }
    }
}

/// The gradients of a backward primitive's inputs. That of `scale` is not summed yet.
pub(super) struct SecondOrder {
    pub(super) x: Node,
    pub(super) dy: Node,
    pub(super) scale: Node,
}

impl Standardized {
    /// Unless it `is_centered`, the mean counts as 0.
    pub(super) fn new(x: Node, axes: impl Iterator<Item = usize> + Clone, is_centered: bool, epsilon: f64) -> Self {
        let count = axes.clone().map(|axis| x.shape()[axis] as f64).product();
        let mean = Mean { axes: axes.map(|axis| axis as i64).collect(), count };
        let center = |values: Node| if is_centered { values - mean.of(values) } else { values };
        // The second round removes the rounding of a large mean.
        let deviation = center(center(x));
        // The squares are taken in a size that keeps them in range.
        let size = Magnitude::for_squares(deviation, &mean.axes, epsilon);
        let scaled = deviation / size;
        let rstd = (mean.of(scaled.square()) + epsilon / size / size).rsqrt();
        Self { mean, is_centered, deviation, rstd: rstd / size, unit: scaled * rstd }
    }

    /// What the gradients of the mean and the variance send to `x`.
    pub(super) fn through_variance(&self, dmean: Node, dvariance: Node) -> Node {
        (dmean + 2.0 * dvariance * self.deviation) / self.mean.count
    }

    /// What the gradients of the mean and of `rstd` send to `x`.
    pub(super) fn through_rstd(&self, dmean: Node, drstd: Node) -> Node {
        (dmean - drstd * self.rstd * self.rstd * self.unit) / self.mean.count
    }

    /// The product with the Jacobian of the standardisation, which is symmetric.
    fn project(&self, values: Node) -> Node {
        let centered = if self.is_centered { values - self.mean.of(values) } else { values };
        self.rstd * (centered - self.unit * self.mean.of(values * self.unit))
    }

    /// Differentiates `(project(dy * scale), sum(dy * unit), sum(dy))`. All operands broadcast to `x`.
    pub(super) fn second_order(&self, dy: Node, scale: Node, [ddx, ddscale, ddbias]: [Node; 3]) -> SecondOrder {
        let Self { ref mean, rstd, unit, .. } = *self;
        let (g, dg) = (dy * scale, self.project(ddx));
        let dunit = ddscale * dy - rstd * (ddx * mean.of(g * unit) + g * mean.of(ddx * unit));
        let x = self.project(dunit) - rstd * unit * mean.of(dg * g);
        SecondOrder { x, dy: dg * scale + ddscale * unit + ddbias, scale: dg * dy }
    }
}

/// Refuses an operand that does not have the shape that `x` calls for.
pub(super) fn require_shape(name: &str, operand: &Abstract, shape: &[usize]) -> Result<()> {
    ensure!(*operand.shape() == shape, Value, "`{name}` must have shape {shape:?}, not {:?}", operand.shape());
    Ok(())
}
