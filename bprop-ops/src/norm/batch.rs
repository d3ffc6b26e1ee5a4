//! Batch normalisation, and the pass that simplifies its gradient in inference.

use super::channels::Channels;
use super::groups::Groups;
use super::standardized::{Standardized, require_shape};
use crate::batching::{Larger, joined_along, parted_along};
use crate::compute::scratch::{OrFail, collected};
use crate::conv::{along_channels, channel_sums};
use crate::prelude::*;

/// `(x - m) / sqrt(v + epsilon) * scale + bias` for each channel of `x`, which is `[N, C]` or `[N, C, H, W]`.
///
/// The other inputs are `[C]`, and none is updated. `m` and `v` are returned too, and are differentiable.
#[primitive(
    inputs(x, scale, bias, mean, variance),
    outputs(y, batch_mean, batch_variance),
    batch(with = three_by_channels),
    methods(batch_norm(is_training))
)]
pub struct BatchNorm {
    /// Whether `m` and `v` are the mean and the biased variance of the channel, and not the last two inputs.
    #[default(false)]
    pub is_training: bool,
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub epsilon: f64,
}

fn require_channels(x: &Abstract, parameters: &[(&str, &Abstract)]) -> Result<()> {
    ensure!(matches!(x.rank(), 2 | 4), Value, "the input must have rank 2 or 4, not shape {:?}", x.shape());
    parameters.iter().try_for_each(|(name, parameter)| require_shape(name, parameter, &x.shape()[1..2]))
}

fn each_channel(shape: &Shape, epsilon: f64) -> Groups {
    Groups { channels: Channels::of(shape), size: 1, epsilon }
}

fn rstd<T: Real>(variance: T, epsilon: f64) -> f64 {
    1.0 / (variance.to_f64() + epsilon).sqrt()
}

fn standardized(x: Node, epsilon: f64) -> Standardized {
    Standardized::new(x, (0..x.rank()).filter(|&axis| axis != 1), true, epsilon)
}

/// Samples of `scale`, `mean` and `variance`.
fn sample_parameters() -> [Tensor; 3] {
    [Sample::floats([2]), Sample::floats([2]), Sample::within([2], 0.5..2.0)]
}

#[forward]
impl BatchNorm {
    fn infer(
        x: &Abstract,
        scale: &Abstract,
        bias: &Abstract,
        mean: &Abstract,
        variance: &Abstract,
    ) -> Result<(Abstract, Abstract, Abstract)> {
        require_channels(x, &[("scale", scale), ("bias", bias), ("mean", mean), ("variance", variance)])?;
        Ok((x.clone(), mean.clone(), variance.clone()))
    }

    fn kernel<T: Real>(
        &self,
        x: In<T>,
        scale: In<T>,
        bias: In<T>,
        mean: In<T>,
        variance: In<T>,
        mut y: Unfilled<T>,
        mut batch_mean: Unfilled<T>,
        mut batch_variance: Unfilled<T>,
    ) {
        if !self.is_training {
            batch_mean.copy_from_slice(&mean);
            batch_variance.copy_from_slice(&variance);
            let of_channel = |c: usize| [mean[c], T::of(scale[c].to_f64() * rstd(variance[c], self.epsilon)), bias[c]];
            Channels::of(x.shape()).affine(&mut y, &x, &collected((0..mean.len()).map(of_channel)).or_fail());
        } else if x.is_empty() {
            batch_mean.fill(T::NAN);
            batch_variance.fill(T::NAN);
        } else {
            let found = each_channel(x.shape(), self.epsilon).forward(&x, [&scale, &bias], &mut y);
            for (channel, [mean, variance, _]) in found.into_iter().enumerate() {
                (batch_mean[channel], batch_variance[channel]) = (T::of(mean), T::of(variance));
            }
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |is_training, x: &[usize]| {
            let [scale, mean, variance] = sample_parameters();
            Sample::new(
                Self { is_training, epsilon: 0.1 },
                (Sample::floats(x), scale, Sample::floats([2]), mean, variance),
            )
        };
        vec![sample(true, &[2, 2, 1, 2]), sample(false, &[2, 2])]
    }
}

/// The examples become more channels. The first output is images, and the others have a value for each channel.
fn by_channels(inputs: &[Batched], call: impl Fn(&[Tensor]) -> Vec<Tensor>) -> Larger {
    let joined = |input: &Batched| joined_along(input, usize::from(input.shape().len() > 1));
    let mut outputs = call(&inputs.iter().map(joined).collect::<Vec<_>>());
    outputs[0] = parted_along(&outputs[0], 1, inputs[0].count());
    Some(outputs)
}

fn three_by_channels<P: Primitive<Output<Tensor> = (Tensor, Tensor, Tensor)>>(
    primitive: &P,
    inputs: &[Batched],
) -> Larger {
    by_channels(inputs, |all| <[_; 3]>::from(primitive.call((&all[0], &all[1], &all[2], &all[3], &all[4]))).into())
}

#[bprop("BatchNorm")]
fn batch_norm(
    ib: &Builder,
    primitive: BatchNorm,
    x: Node,
    scale: Node,
    bias: Node,
    mean: Node,
    variance: Node,
    dout: (Node, Node, Node),
) -> Grads {
    let (BatchNorm { is_training, epsilon }, (dy, dmean, dvariance)) = (primitive, dout);
    let is_scale_or_bias_grad = ib.needs_grad(scale) || ib.needs_grad(bias);
    let (dx, scale, bias) =
        BatchNormGrad { is_training, epsilon, is_scale_or_bias_grad }.call((dy, x, scale, mean, variance));
    if is_training {
        let of_moments =
            standardized(x, epsilon).through_variance(along_channels(dmean, x), along_channels(dvariance, x));
        return Grads { x: dx + of_moments, scale, bias, mean: mean.out_zeros(), variance: variance.out_zeros() };
    }
    let variance = dvariance + through_rstd(channel_sums(dx * (x - along_channels(mean, x))), variance, epsilon);
    Grads { x: dx, scale, bias, mean: dmean - channel_sums(dx), variance }
}

/// The derivative by the variance of a `value` that is proportional to `1 / sqrt(variance + epsilon)`.
fn through_rstd(value: Node, variance: Node, epsilon: f64) -> Node {
    -0.5 * value / (variance + epsilon)
}

/// The gradients that [`BatchNorm`] sends to `x`, `scale` and `bias` when `dy` is that of `y`.
#[primitive(
    inputs(dy, x, scale, mean, variance),
    outputs(dx, dscale, dbias),
    linear(dy),
    batch(with = three_by_channels),
    methods()
)]
pub struct BatchNormGrad {
    /// Whether the moments are those of `x`, which are worked out anew, and not the inputs `mean` and `variance`.
    #[default(false)]
    pub is_training: bool,
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub epsilon: f64,
    /// Whether `dscale` and `dbias` are wanted. If they are not, they are zeros.
    #[default(true)]
    pub is_scale_or_bias_grad: bool,
}

#[forward]
impl BatchNormGrad {
    fn infer(
        dy: &Abstract,
        x: &Abstract,
        scale: &Abstract,
        mean: &Abstract,
        variance: &Abstract,
    ) -> Result<(Abstract, Abstract, Abstract)> {
        require_shape("dy", dy, x.shape())?;
        require_channels(x, &[("scale", scale), ("mean", mean), ("variance", variance)])?;
        Ok((x.clone(), scale.clone(), scale.clone()))
    }

    fn kernel<T: Real>(
        &self,
        dy: In<T>,
        x: In<T>,
        scale: In<T>,
        mean: In<T>,
        variance: In<T>,
        mut dx: Unfilled<T>,
        mut dscale: Out<T>,
        mut dbias: Out<T>,
    ) {
        let wanted = if self.is_scale_or_bias_grad { scale.len() } else { 0 };
        if x.is_empty() {
            return;
        } else if self.is_training {
            let dparameters = [&mut dscale[..wanted], &mut dbias[..wanted]];
            return each_channel(x.shape(), self.epsilon).backward(&x, &dy, &scale, &mut dx, dparameters);
        }
        scale_channels(&mut dx, &dy, [&scale, &variance], self.epsilon);
        if self.is_scale_or_bias_grad {
            let sums = Channels::of(x.shape()).sums([&x, &dy], &mean, |deviation, dy| [dy * deviation, dy]);
            for (channel, [products, sum]) in sums.into_iter().enumerate() {
                (dscale[channel], dbias[channel]) =
                    (T::of(products * rstd(variance[channel], self.epsilon)), T::of(sum));
            }
        }
    }

    fn samples() -> Vec<Sample> {
        let sample = |(is_training, is_scale_or_bias_grad)| {
            let ([scale, mean, variance], [dy, x]) = (sample_parameters(), [[3, 2]; 2].map(Sample::floats));
            Sample::new(Self { is_training, epsilon: 0.1, is_scale_or_bias_grad }, (dy, x, scale, mean, variance))
        };
        [(true, true), (false, true), (true, false)].sampled(sample)
    }
}

#[bprop("BatchNormGrad")]
fn batch_norm_grad(
    primitive: BatchNormGrad,
    dy: Node,
    x: Node,
    scale: Node,
    mean: Node,
    variance: Node,
    dout: (Node, Node, Node),
) -> Grads {
    let (epsilon, ddx, wide) = (primitive.epsilon, dout.0, |values| along_channels(values, x));
    let [ddscale, ddbias] =
        [dout.1, dout.2].map(|d| wide(if primitive.is_scale_or_bias_grad { d } else { d.out_zeros() }));
    if primitive.is_training {
        let second = standardized(x, epsilon).second_order(dy, wide(scale), [ddx, ddscale, ddbias]);
        let (scale, zeros) = (channel_sums(second.scale), mean.out_zeros());
        return Grads { dy: second.dy, x: second.x, scale, mean: zeros, variance: zeros };
    }
    let rstd = wide((variance + epsilon).rsqrt());
    let (dx, scaled) = (ddscale * dy * rstd, (ddx * wide(scale) + ddscale * (x - wide(mean))) * rstd);
    let variance = through_rstd(channel_sums(scaled * dy), variance, epsilon);
    Grads { dy: scaled + ddbias, x: dx, scale: channel_sums(ddx * dy * rstd), mean: -channel_sums(dx), variance }
}

/// `dy * scale / sqrt(variance + epsilon)` for each channel: the gradient of `x` in an inference [`BatchNorm`].
#[primitive(
    inputs(dy, scale, variance),
    outputs(dx),
    linear(dy),
    linear(scale),
    batch(with = |primitive, inputs| by_channels(inputs, |all| vec![primitive.call((&all[0], &all[1], &all[2]))])),
    methods()
)]
pub struct BNInferGrad {
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub epsilon: f64,
}

fn scale_channels<T: Real>(dx: &mut [T], dy: &In<T>, [scale, variance]: [&[T]; 2], epsilon: f64) {
    let gain = |(scale, &variance): (&T, &T)| [T::of(scale.to_f64() * rstd(variance, epsilon))];
    let gains = collected(scale.iter().zip(variance).map(gain)).or_fail();
    Channels::of(dy.shape()).map(dx, [dy, dy], &gains, |_, dy, [gain]| dy * gain);
}

#[forward]
impl BNInferGrad {
    fn infer(dy: &Abstract, scale: &Abstract, variance: &Abstract) -> Result<Abstract> {
        require_channels(dy, &[("scale", scale), ("variance", variance)]).map(|()| dy.clone())
    }

    fn kernel<T: Real>(&self, dy: In<T>, scale: In<T>, variance: In<T>, mut dx: Unfilled<T>) {
        scale_channels(&mut dx, &dy, [&scale, &variance], self.epsilon);
    }

    fn samples() -> Vec<Sample> {
        let [scale, _, variance] = sample_parameters();
        vec![Sample::new(Self::default(), (Sample::floats([2, 2, 2, 1]), scale, variance))]
    }
}

#[bprop("BNInferGrad")]
fn bn_infer_grad(dy: Node, scale: Node, variance: Node, epsilon: f64, dout: Node) -> Grads {
    let dscale = channel_sums(dout * dy) * (variance + epsilon).rsqrt();
    let dy = BNInferGrad { epsilon }.call((dout, scale, variance));
    Grads { dy, scale: dscale, variance: through_rstd(dscale * scale, variance, epsilon) }
}

/// MindSpore's `BatchNormGradToBNInferGrad`.
fn batch_norm_grad_to_bn_infer_grad(call: &BatchNormGrad, inputs: &[Node]) -> Option<Vec<Node>> {
    let &[dy, _, scale, _, variance] = inputs else { return None };
    let dx = || BNInferGrad { epsilon: call.epsilon }.call((dy, scale, variance));
    (!call.is_training && !call.is_scale_or_bias_grad).then(|| vec![dx(), scale.out_zeros(), scale.out_zeros()])
}

bprop::register_pass!(Ascend, batch_norm_grad_to_bn_infer_grad);
