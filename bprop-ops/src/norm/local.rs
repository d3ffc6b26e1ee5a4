//! Local response normalisation.

use bprop::kernel::{parallel, vectorize};

use super::moments::PIECE;
use crate::prelude::*;

/// `x * (bias + alpha * S)^-beta` for `x [N, C, H, W]`, where `S` is the sum of `x²` over nearby channels.
#[primitive(inputs(x), methods(local_response_norm(depth_radius, bias, alpha, beta)))]
pub struct LRN {
    /// How many channels on each side count, as far as they exist.
    #[default(5)]
    pub depth_radius: usize,
    /// The constant term.
    #[default(1.0)]
    pub bias: f64,
    /// The weight of the sum, which is not divided by the number of its terms.
    #[default(1.0)]
    pub alpha: f64,
    /// The exponent.
    #[default(0.5)]
    pub beta: f64,
}

impl LRN {
    fn nearby_sums(&self, x: Node) -> Node {
        LRNWindowSum { depth_radius: self.depth_radius }.call(x)
    }

    /// Where the base `bias + alpha * S` is huge, the factor by which `x` is shrunk there, and the base that results.
    fn base(&self, x: Node) -> (Node, f64, Node) {
        let [huge, shrink] =
            if x.dtype() == DType::F32 { [96, -66] } else { [768, -514] }.map(|power| 2f64.powi(power));
        let plain = self.bias + self.alpha * self.nearby_sums(x.square());
        // Ordinary elements add nothing to a huge base, and shrunk they would be subnormal, which is slow.
        let large = x.hard_shrink(1024.0) * shrink;
        let shrunk = self.bias * shrink * shrink + self.alpha * self.nearby_sums(large.square());
        let is_huge = plain.greater(huge);
        (is_huge, shrink, is_huge.select(shrunk, plain))
    }

    /// `values` times the true base to the power `-beta`.
    fn damped(&self, values: Node, (is_huge, shrink, base): (Node, f64, Node)) -> Node {
        let undo = is_huge.select(base.scalar_like(shrink.powf(self.beta)), 1.0);
        values * undo * base.pow(-self.beta) * undo
    }
}

#[forward]
impl LRN {
    fn validate(x: &Abstract) -> Result<()> {
        LRNWindowSum::infer(x).map(drop)
    }

    fn compose(&self, x: Node) -> Node {
        self.damped(x, self.base(x))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { depth_radius: 1, bias: 1.5, alpha: 0.5, beta: 0.75 }, Sample::floats([1, 4, 1, 2]))]
    }
}

#[bprop("LRN")]
fn lrn(primitive: LRN, x: Node, alpha: f64, beta: f64, out: Node, dout: Node) -> Grads {
    let parts @ (is_huge, shrink, base) = primitive.base(x);
    let pull = dout * out / base;
    let [ordinary, huge] =
        [is_huge.select(0.0, pull), is_huge.select(pull, 0.0)].map(|part| primitive.nearby_sums(part));
    Grads { x: primitive.damped(dout, parts) - 2.0 * alpha * beta * (x * ordinary + x * huge * shrink * shrink) }
}

/// The sums of [`LRN`]: each channel of `x [N, C, H, W]` becomes the sum of those near it. It is its own adjoint.
#[primitive(inputs(x), linear(x), batch(fold(x)), methods())]
pub struct LRNWindowSum {
    /// How many channels on each side count, as far as they exist.
    pub depth_radius: usize,
}

#[forward]
impl LRNWindowSum {
    fn infer(x: &Abstract) -> Result<Abstract> {
        ensure!(x.rank() == 4, Value, "`x` must have rank 4, not shape {:?}", x.shape());
        ensure!(x.dtype().is_float(), Type, "`x` must hold floats, not be {x}");
        Ok(x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) {
        if x.is_empty() {
            return;
        }
        let (_, channels, plane) = x.shape().around(1);
        let (radius, band) = (self.depth_radius.min(channels), PIECE.div_ceil(plane));
        parallel(y.chunks_mut(band * plane).enumerate(), |(piece, planes)| {
            vectorize(
                #[inline(always)]
                || {
                    for (number, y) in (piece * band..).zip(planes.chunks_exact_mut(plane)) {
                        let channel = number % channels;
                        let (first, last) = (number - radius.min(channel), number + radius.min(channels - 1 - channel));
                        y.copy_from_slice(&x[first * plane..][..plane]);
                        for other in first + 1..=last {
                            y.iter_mut().zip(&x[other * plane..]).for_each(|(sum, &term)| *sum += term);
                        }
                    }
                },
            );
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { depth_radius: 1 }, Sample::floats([2, 3, 1, 1]))]
    }
}

#[bprop("LRNWindowSum")]
fn lrn_window_sum(primitive: LRNWindowSum, dout: Node) -> Grads {
    Grads { x: primitive.call(dout) }
}
