//! Rectifiers, and the activations made of them.

use super::gated::gated;
use crate::prelude::*;

/// `max(x, 0)`, for floats and integers. The gradient at 0 is 0.
#[primitive(inputs(x), methods(relu()))]
pub struct ReLU;

#[forward]
impl ReLU {
    fn element<T: Number>(x: T) -> T {
        if x <= T::ZERO { T::ZERO } else { x }
    }
}

#[bprop("ReLU")]
fn relu(out: Node, dout: Node) -> Grads {
    Grads { x: ReluGrad.call((dout, out)) }
}

/// 0 where `x <= 0`, and `dy` elsewhere: the gradient of [`ReLU`], from its input or its output.
#[primitive(inputs(dy, x), outputs(dx), linear(dy), methods())]
pub struct ReluGrad;

#[forward]
impl ReluGrad {
    fn element<T: Real>(dy: T, x: T) -> T {
        if x <= T::ZERO { T::ZERO } else { dy }
    }
}

#[bprop("ReluGrad")]
fn relu_grad(x: Node, dout: Node) -> Grads {
    Grads { dy: ReluGrad.call((dout, x)), x: x.out_zeros() }
}

/// `min(max(x, 0), 6)`. The gradient at 0 and at 6 is 0.
#[primitive(inputs(x), domain(x = -8.0..8.0), methods(relu6()))]
pub struct ReLU6;

#[forward]
impl ReLU6 {
    fn element<T: Real>(x: T) -> T {
        up_to_six(x)
    }
}

#[bprop("ReLU6")]
fn relu6(out: Node, dout: Node) -> Grads {
    Grads { x: out.less(6.0).select(ReluGrad.call((dout, out)), 0.0) }
}

/// `x` for `x > 0`, and `negative_slope * x` otherwise. The derivative at 0 is `negative_slope`.
#[primitive(inputs(x), methods(leaky_relu(negative_slope)))]
pub struct LeakyReLUExt {
    /// The slope left of 0.
    #[default(0.01)]
    pub negative_slope: f64,
}

#[forward]
impl LeakyReLUExt {
    fn element<T: Real>(&self, x: T) -> T {
        let left = if self.negative_slope == 0.0 { T::ZERO } else { x * T::of(self.negative_slope) };
        if x <= T::ZERO { left } else { x }
    }
}

#[bprop("LeakyReLUExt")]
fn leaky_relu(x: Node, negative_slope: f64, dout: Node) -> Grads {
    Grads { x: x.greater(0.0).select(dout, negative_slope * dout) }
}

/// `x` for `x > 0`, and `weight[c] * x` otherwise, where `c` is the index along axis 1.
///
/// `weight` has rank 1, and holds a value for each channel or one for all. The derivative in `x` at 0 is `weight[c]`.
#[primitive(inputs(x, weight), methods(prelu()))]
pub struct PReLU;

#[forward]
impl PReLU {
    fn compose(x: Node, weight: Node) -> Result<Node> {
        ensure!(x.dtype().is_float(), Type, "takes f32 or f64, not {}", x.dtype());
        let (shape, channels) = (weight.shape(), x.shape().get(1).copied().unwrap_or(1));
        let fits = shape == [1] || shape == [channels];
        ensure!(
            fits,
            Value,
            "`weight` must have shape [1] or [{channels}] for `x` of shape {:?}, not {shape:?}",
            x.shape()
        );
        Ok(x.less_equal(0.0).select(x.mul_no_nan(along_channels(weight, x)), x))
    }

    fn samples() -> Vec<Sample> {
        let shapes: [(&[usize], usize); 3] = [(&[2, 3, 2], 3), (&[2, 3], 1), (&[], 1)];
        shapes.sampled(|(shape, weights)| Sample::new(Self, (Sample::floats(shape), Sample::floats([weights]))))
    }
}

#[bprop("PReLU")]
fn prelu(x: Node, weight: Node, dout: Node) -> Grads {
    let (positive, slope) = (x.greater(0.0), along_channels(weight, x));
    let sums = positive.select(0.0, dout * x).sum_to(slope.shape());
    Grads { x: positive.select(dout, dout * slope), weight: Reshape { shape: vec![weight.size() as i64] }.call(sums) }
}

/// `weight` in a shape that broadcasts along axis 1 of `x`.
fn along_channels(weight: Node, x: Node) -> Node {
    Reshape { shape: (1..x.rank()).map(|axis| if axis == 1 { weight.size() as i64 } else { 1 }).collect() }.call(weight)
}

/// The hard sigmoid, `min(max(x + 3, 0), 6) / 6`. The gradient at -3 and at 3 is 0.
#[primitive(inputs(x), domain(x = -8.0..8.0), methods(hard_sigmoid()))]
pub struct HSigmoid;

#[forward]
impl HSigmoid {
    fn element<T: Real>(x: T) -> T {
        hard_gate(x)
    }
}

#[bprop("HSigmoid")]
fn hard_sigmoid(x: Node, dout: Node) -> Grads {
    Grads { x: x.abs().less(3.0).select(dout / 6.0, 0.0) }
}

/// The hard swish, `x * min(max(x + 3, 0), 6) / 6`. The derivative is 0 at -3, and 1 at 3.
#[primitive(inputs(x), domain(x = -8.0..8.0), methods(hard_swish()))]
pub struct HSwish;

#[forward]
impl HSwish {
    fn element<T: Real>(x: T) -> T {
        gated(x, hard_gate(x))
    }
}

#[bprop("HSwish")]
fn hard_swish(x: Node, dout: Node) -> Grads {
    Grads { x: dout * x.less_equal(-3.0).select(0.0, x.less(3.0).select(x / 3.0 + 0.5, 1.0)) }
}

#[inline(always)]
fn up_to_six<T: Real>(x: T) -> T {
    if x <= T::ZERO {
        T::ZERO
    } else if x > T::of(6.0) {
        T::of(6.0)
    } else {
        x
    }
}

#[inline(always)]
fn hard_gate<T: Real>(x: T) -> T {
    up_to_six(x + T::of(3.0)) / T::of(6.0)
}
