//! Bounding the norms of slices.

use super::Magnitude;
use crate::checks::require_same_floats;
use crate::prelude::*;

/// `x` with each slice along an axis whose `p`-norm is above `maxnorm` multiplied by `maxnorm / (norm + 1e-7)`.
///
/// `x` holds floats and has rank 2 or more. An element that is 0 passes no gradient to the norm.
#[primitive(inputs(x))]
pub struct Renorm {
    /// The order of the norm, which is positive. With infinity, the largest magnitudes share its gradient evenly.
    pub p: f64,
    /// The axis that lists the slices, which may be negative.
    pub dim: i64,
    /// The bound, 0 or more.
    pub maxnorm: f64,
}

impl Renorm {
    fn norm(&self, x: Node, axis: &[i64]) -> Node {
        // A root or a power never sees 0, where its slope may be infinite.
        let power = |x: Node, p: f64| x.equal(0.0).select(0.0, x.equal(0.0).select(1.0, x).pow(p));
        let unit: Node = Magnitude { axis: axis.into(), least: 0.0, rounded: self.p == 2.0 }.call(x);
        match self.p {
            1.0 => x.abs().sum_keeping(axis),
            2.0 => power((x / unit).square().sum_keeping(axis), 0.5) * unit,
            f64::INFINITY => x.abs().max_keeping(axis),
            p => power(power((x / unit).abs(), p).sum_keeping(axis), p.recip()) * unit,
        }
    }
}

#[forward]
impl Renorm {
    fn compose(&self, x: Node) -> Result<Node> {
        let Self { p, dim, maxnorm } = *self;
        require_same_floats(&[x])?;
        ensure!(x.rank() >= 2, Value, "`x` must have rank 2 or more, not shape {:?}", x.shape());
        ensure!(p > 0.0, Value, "`p` must be positive, not {p}");
        ensure!(maxnorm >= 0.0, Value, "`maxnorm` must be 0 or more, not {maxnorm}");
        let along = x.shape().axis(dim)? as i64;
        if x.size() == 0 {
            return Ok(x);
        }
        let norm = self.norm(x, &(0..x.rank() as i64).filter(|&axis| axis != along).collect::<Vec<_>>());
        let is_above = norm.greater(maxnorm);
        Ok(x * (is_above.select(x.scalar_like(maxnorm), 1.0) / is_above.select(norm + 1e-7, 1.0)))
    }

    fn samples() -> Vec<Sample> {
        let x = Tensor::from([[0.2, -0.1, 0.3], [1.5, -0.7, 0.9]]);
        [2.0, 1.5, f64::INFINITY].sampled(|p| Sample::new(Self { p, dim: 0, maxnorm: 1.0 }, &x))
    }
}

#[bprop("Renorm")]
fn renorm(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
