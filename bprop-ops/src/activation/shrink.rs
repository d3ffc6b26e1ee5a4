//! Activations that set small values to 0.

use crate::prelude::*;

/// 0 where `abs(x) <= lambd`, and `x` elsewhere. The gradient at `±lambd` is 0.
#[primitive(inputs(x), methods(hard_shrink(lambd)))]
pub struct HShrink {
    /// The largest magnitude that becomes 0.
    #[default(0.5)]
    pub lambd: f64,
}

#[forward]
impl HShrink {
    fn element<T: Real>(&self, x: T) -> T {
        if x.abs() <= T::of(self.lambd) { T::ZERO } else { x }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), beside_the_edges())]
    }
}

#[bprop("HShrink")]
fn hard_shrink(x: Node, lambd: f64, dout: Node) -> Grads {
    Grads { x: x.abs().less_equal(lambd).select(0.0, dout) }
}

/// 0 where `abs(x) <= lambd`, and `x - lambd * sign(x)` elsewhere. The gradient at `±lambd` is 0.
#[primitive(inputs(x), methods(soft_shrink(lambd)))]
pub struct SoftShrink {
    /// How far each value moves toward 0. It must not be negative.
    #[default(0.5)]
    pub lambd: f64,
}

#[forward]
impl SoftShrink {
    fn validate(&self, _x: &Abstract) -> Result<()> {
        ensure!(self.lambd >= 0.0, Value, "`lambd` must be 0 or more, not {}", self.lambd);
        Ok(())
    }

    fn element<T: Real>(&self, x: T) -> T {
        let lambd = T::of(self.lambd);
        if x.abs() <= lambd { T::ZERO } else { x - lambd.copysign(x) }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), beside_the_edges())]
    }
}

#[bprop("SoftShrink")]
fn soft_shrink(x: Node, lambd: f64, dout: Node) -> Grads {
    Grads { x: x.abs().less_equal(lambd).select(0.0, dout) }
}

fn beside_the_edges() -> Tensor {
    Tensor::from([-0.5003, -0.4997, 0.4997, 0.5003])
}

/// `value` where `x <= threshold`, and `x` elsewhere, so NaN stays. The gradient is 0 where `value` is taken.
#[primitive(inputs(x))]
pub struct Threshold {
    /// The largest element that is replaced.
    pub threshold: f64,
    /// What replaces it.
    pub value: f64,
}

#[forward]
impl Threshold {
    fn element<T: Real>(&self, x: T) -> T {
        if x <= T::of(self.threshold) { T::of(self.value) } else { x }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { threshold: 0.25, value: -3.0 }, Tensor::from([-1.0, 0.1, 0.5, 2.0]))]
    }
}

#[bprop("Threshold")]
fn threshold(x: Node, threshold: f64, dout: Node) -> Grads {
    Grads { x: x.less_equal(threshold).select(0.0, dout) }
}
